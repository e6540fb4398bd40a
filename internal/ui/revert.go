package ui

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"fleetlens.io/fleetlens/internal/cli/report"
	"fleetlens.io/fleetlens/internal/cli/rollout"
	"fleetlens.io/fleetlens/internal/query/change"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
	"fleetlens.io/fleetlens/pkg/generated/clientset/versioned"
)

// revertPath is below /apis/, since on loopback a browser sends the session's cookie only there.
const revertPath = "/apis/dashboard/revert"

const maxRevertBytes = 256 << 10

// revertRequest asks for what fleetlens revert ID -n NAMESPACE does.
type revertRequest struct {
	Scope     string `json:"scope"`
	ID        string `json:"id"`
	Namespace string `json:"namespace"`
	// Picked are the IDs of the changes to undo, of those that share the line of ID. The page may show only some of them.
	Picked []string `json:"picked"`
	// Confirm is the digest of the preview that the person has agreed to. Without it nothing is written.
	Confirm string `json:"confirm"`
}

type revertReply struct {
	rollout.Outline
	// Line has the IDs of the whole line's changes, by cluster.
	Line map[string][]string `json:"line"`
	// Digest stands for the differences. With it a later request needs nothing from this one, so any replica can take it.
	Digest string `json:"digest"`
	// HasRun is set if the writes were tried. It is not if the differences are no longer those that were confirmed.
	HasRun bool `json:"hasRun"`
}

// reverter undoes a change with the code of fleetlens revert, so that the page and the command cannot disagree on what
// that takes. Like the command, it is a client of the public API.
type reverter struct {
	// root reaches the fleet as the person who asks.
	root *rest.Config
	// shows reports whether the dashboard may be used on a scope.
	shows func(scope string) bool
}

func (v reverter) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var asked revertRequest
	err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxRevertBytes)).Decode(&asked)
	if err == nil {
		_, err = change.ParseID(asked.ID)
	}
	if err != nil {
		refuse(w, http.StatusBadRequest, metav1.StatusReasonBadRequest, err.Error())
		return
	} else if !v.shows(asked.Scope) {
		refuse(w, http.StatusForbidden, metav1.StatusReasonForbidden, "the dashboard does not show this scope")
		return
	}
	reply, err := v.revert(r.Context(), asked)
	if status, isStatus := errors.AsType[*apierrors.StatusError](err); isStatus {
		refuse(w, int(status.ErrStatus.Code), status.ErrStatus.Reason, err.Error())
	} else if err != nil {
		refuse(w, http.StatusUnprocessableEntity, metav1.StatusReasonInvalid, err.Error())
	} else {
		answer(w, reply)
	}
}

func (v reverter) revert(ctx context.Context, asked revertRequest) (*revertReply, error) {
	if err := rollout.CheckWritable(ctx, asked.Scope, v.inScope(asked.Scope)); errors.Is(err, rollout.ErrReadOnlyScope) {
		return nil, fmt.Errorf("the scope %q is read-only", asked.Scope)
	} else if err != nil {
		return nil, err
	}
	line, doubts, err := v.readLine(ctx, asked)
	if err != nil {
		return nil, err
	}
	reply := &revertReply{Line: map[string][]string{}}
	for _, c := range line {
		reply.Line[c.Cluster] = append(reply.Line[c.Cluster], c.ID)
	}
	p, err := v.plan(slices.DeleteFunc(line, func(c searchv1alpha1.Change) bool { return !slices.Contains(asked.Picked, c.ID) }))
	if err != nil {
		return nil, err
	} else if err := p.Preview(ctx); err != nil {
		return nil, err
	}
	p.Warn(doubts...)
	reply.Outline = p.Outline()
	if slices.ContainsFunc(reply.Errors, func(text string) bool { return strings.Contains(text, `"proxying/proxy"`) }) {
		reply.Errors = append(reply.Errors, "A revert writes through each cluster's own scope. An administrator can add the cluster to the --scope of your fleetlens grant.")
	}
	reply.Digest = fmt.Sprintf("%x", sha256.Sum256([]byte(change.JSON(reply.Differences))))
	if asked.Confirm != reply.Digest || len(reply.Errors) > 0 {
		return reply, nil
	}
	// A tab that is closed does not stop the revert half way. The outline has the error of each write that fails.
	_ = p.Run(context.WithoutCancel(ctx), io.Discard)
	reply.Outline, reply.HasRun = p.Outline(), true
	return reply, nil
}

// readLine returns the changes of a line in all of the scope, and says which clusters may have had it unseen.
func (v reverter) readLine(ctx context.Context, asked revertRequest) (line []searchv1alpha1.Change, doubts []string, _ error) {
	config := rest.CopyConfig(v.root)
	config.WarningHandler = rest.NoWarnings{} // the answers have them too
	client, err := versioned.NewForConfig(config)
	if err != nil {
		return nil, nil, err
	}
	asker := &report.Asker{Queries: client.SearchV1alpha1().Queries(), Notes: io.Discard}
	line, err = asker.ChangesOfLine(ctx, asked.Scope, strings.Fields(asked.Namespace), nil, asked.ID)
	for _, note := range asker.Noted() {
		doubts = append(doubts, strings.TrimPrefix(note, "Warning: "))
	}
	if err != nil && len(doubts) > 0 {
		err = fmt.Errorf("%w; %s", err, report.Some(doubts, 3))
	}
	return line, doubts, err
}

// plan takes its clusters from the changes, which the scope has shown, so a request cannot reach beyond the scope.
func (v reverter) plan(changes []searchv1alpha1.Change) (*rollout.Plan, error) {
	var names []string
	for _, c := range changes {
		names = append(names, c.Cluster)
	}
	var members []*rollout.Member
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		m, err := rollout.NewMember(name, v.inScope(name))
		if err != nil {
			return nil, err
		}
		members = append(members, m)
	}
	return rollout.Revert(members, changes, rollout.Options{FieldManager: "fleetlens-dashboard"})
}

func (v reverter) inScope(scope string) *rest.Config {
	config := report.ScopeConfig(v.root, scope)
	config.Timeout = rollout.RequestPatience
	return config
}
