package mcp

import (
	"errors"
	"fmt"
	"net/url"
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
	"--cluster-selector picks", "clusterSelector picks", "--where could", "where could", "a --field was", "one of fields was",
	"--since", "since", "--until", "until",
)

// explain gives the error of a call, which may be nil, the advice that fits it.
func (c *call) explain(err error) error {
	if err == nil || errors.As(err, new(*advice)) {
		return err
	}
	text := "There is no answer, for the reason below."
	switch {
	case apierrors.IsForbidden(err) && strings.Contains(err.Error(), "proxying"):
		text = fmt.Sprintf("The user may not use the scope %q, and only a read-only scope is used here. An administrator can add it to the --scope of "+
			"the user's fleetlens grant. Or start fleetlens mcp with --scope and a read-only scope that the user may use.", c.scope)
	case apierrors.IsForbidden(err):
		text = "The user may not read this. If their rights are in some namespaces only, name those."
	case errors.Is(err, report.ErrAmbiguous):
		text = "Several objects have that name. Add cluster and namespace; the choices read KIND/NAME@CLUSTER -n NAMESPACE."
	case errors.Is(err, logs.ErrTooMany):
		text = "That is too many logs. Narrow it with clusters, namespaces or labelSelector, or name one pod."
	case apierrors.IsInvalid(err), apierrors.IsBadRequest(err):
		text = "Correct the argument that the message names. Kinds are spelled as for kubectl, the tool members lists the clusters, and expressions are CEL."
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
