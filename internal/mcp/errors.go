package mcp

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"fleetlens.io/fleetlens/internal/cli/logs"
	"fleetlens.io/fleetlens/internal/cli/report"
)

// advice is an error that says what to do. Its text quotes no cluster, and its cause, if it has one, may.
type advice struct {
	text  string
	cause error
}

func (a *advice) Error() string { return a.text }

func advise(format string, args ...any) error { return &advice{text: fmt.Sprintf(format, args...)} }

const unreachable = "The fleet could not be asked. Try again later; the user can find the cause with fleetlens doctor."

// inToolTerms turns the flags that the commands' messages name into arguments.
var inToolTerms = strings.NewReplacer(
	"with --events", `with "events": true`, "--all adds", `"all": true adds`, "With --workloads", `With "workloads": true`,
	"--cluster-selector picks", "clusterSelector picks", "--where could", "where could", "--text could", "text could", "a --field was", "one of fields was",
	"--since", "since", "--until", "until", "give it longer with --wait", "ask again in a moment", "you may, as with -n", "you may",
	"kind with -l", "kind with labelSelector", "--cluster-selector takes", "clusterSelector takes", "name the clusters with -c", "use clusters",
)

// celHelp corrects the usual faults of a guessed expression.
const celHelp = `In CEL, a field is object.status.phase, and one that may be absent needs has(). A cell is named as kubectl's column, ` +
	`and most are text: cells.Restarts != '0'.`

// explain gives the error of a call, which may be nil, the advice that fits it.
func (c *call) explain(err error) error {
	if err == nil || errors.As(err, new(*advice)) {
		return err
	}
	text := "There is no answer, for the reason below."
	says := func(parts ...string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(err.Error(), part) })
	}
	isInvalid := apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
	switch {
	case apierrors.IsForbidden(err) && says("proxying"):
		text = fmt.Sprintf("The user may not use the scope %q, and only a read-only scope is used here. An administrator can add it to the --scope of "+
			"the user's fleetlens grant. Or start fleetlens mcp with --scope and a read-only scope that the user may use.", c.scope)
	case apierrors.IsForbidden(err):
		text = "The user may not read this. If their rights are in some namespaces only, name those."
	case errors.Is(err, report.ErrAmbiguous):
		text = "Several objects have that name. Add cluster and namespace; the choices read KIND/NAME@CLUSTER -n NAMESPACE."
	case errors.Is(err, logs.ErrTooMany):
		text = "That is too many logs. Narrow it with clusters, namespaces or labelSelector, or name one pod."
	case isInvalid && says("spec.where", "spec.columns"):
		text = "Correct the argument that the message names. " + celHelp
	case isInvalid && says("spec.kinds"):
		text = "Correct the kind. Each is a string of its own, spelled as for kubectl."
	case isInvalid && says("spec.clusters", "spec.drift.baseline"):
		text = "Correct the cluster. The tool members lists the clusters, and clusterSelector picks them by label."
	case isInvalid:
		text = "Correct the argument that the message names."
	case says("no ResourceRegistry selects"):
		text = "The fleet does not read this kind, so no tool here can. The user can look with kubectl, in a cluster's own context."
	case says(" not found in ", " is not in any cluster"):
		text = `Check kind, name and namespace. A workload is named with its kind, as in "name": "deploy/web", and search with text finds a name by its words.`
	case apierrors.IsTimeout(err):
		text = "That took too long: " + c.narrow + "."
	case errors.As(err, new(*url.Error)), apierrors.IsServiceUnavailable(err), apierrors.IsUnauthorized(err):
		text = unreachable
	}
	return &advice{text, report.Explain(err)}
}

// failure shows an error, with what the answer had noted by then: "not found" means little while a member is down.
func failure(a *answer, err error) *sdk.CallToolResult {
	known, isKnown := errors.AsType[*advice](err)
	if !isKnown {
		known = &advice{unreachable, err}
	}
	text := "Failed: " + shorten(visible(known.text), 600)
	if len(a.members) > 0 {
		text += " Not complete for " + a.missingMembers() + "."
	}
	var lines []string
	if known.cause != nil {
		cause := strings.Split(inToolTerms.Replace(known.cause.Error()), "\n")
		for _, part := range cause[:min(len(cause), 12)] {
			lines = append(lines, shorten(visible(part), a.lineBytes()))
		}
	}
	return textResult(shorten(text+a.data(lines), a.maxBytes), true)
}
