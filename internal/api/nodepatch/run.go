package nodepatch

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"reflect"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"

	"fleetlens.io/fleetlens/internal/fleet"
	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/object/resourceversion"
	"fleetlens.io/fleetlens/internal/object/rewrite"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// workersPerMember bounds the nodes of one member that are being patched at once.
const workersPerMember = 8

// skipError is why a node is no longer one that the caller meant.
type skipError string

func (e skipError) Error() string { return string(e) }

var errUndone = errors.New("the cluster accepted the write, but the node does not show all of it: an admission plugin may have undone it")

func (p *part) run(ctx context.Context) {
	writing, cancel := context.WithDeadline(ctx, p.began.Add(finishLimit))
	defer cancel()
	// Every node needs an outcome, so the end of ctx must not keep one from its turn.
	workqueue.ParallelizeUntil(context.WithoutCancel(ctx), workersPerMember, len(p.tasks), func(i int) {
		t := p.tasks[i]
		t.Outcome, t.Message = p.attempt(writing, t)
	})

	// A member's changes reach the cache in order, so the last is the only one to wait for.
	var last *corev1.Node
	for _, t := range p.tasks {
		changed := t.Outcome == searchv1alpha1.NodePatched || t.Outcome == searchv1alpha1.NodePartial
		if changed && !p.dryRun && (last == nil || resourceversion.Newer(t.node.ResourceVersion, last.ResourceVersion)) {
			last = t.node
		}
	}
	if last != nil && p.member.Health().Ready() {
		p.caller.AwaitNode(ctx, p.member, last.Name, func(version string) bool { return !resourceversion.Newer(last.ResourceVersion, version) })
	}
}

func (p *part) attempt(ctx context.Context, t *task) (searchv1alpha1.NodeOutcome, string) {
	if err := p.caller.MayChange(p.member, p.named, t.Name); err != nil {
		return searchv1alpha1.NodeFailed, err.Error()
	}
	if health := p.member.Health(); !health.Ready() && !health.Connecting() {
		return searchv1alpha1.NodeNotAttempted, fmt.Sprintf("cluster %s is unavailable: %v", p.member.Name, health.Problem)
	}
	if time.Since(p.began) > startLimit || ctx.Err() != nil {
		return searchv1alpha1.NodeNotAttempted, fmt.Sprintf("its turn did not come within %s: send the patch again", startLimit)
	}
	wrote, err := p.step(ctx, t, "", mainPatch)
	if err == nil {
		var wroteStatus bool
		if wroteStatus, err = p.step(ctx, t, "/status", statusPatch); err != nil {
			err = fmt.Errorf("capacity: %w", err)
		}
		wrote = wrote || wroteStatus
	}
	switch {
	case err == nil && wrote:
		return searchv1alpha1.NodePatched, ""
	case err == nil:
		return searchv1alpha1.NodeUnchanged, ""
	case errors.As(err, new(skipError)):
		return searchv1alpha1.NodeSkipped, err.Error()
	case errors.As(err, new(fleet.UncertainError)) && p.dryRun:
		return searchv1alpha1.NodeNotAttempted, "cluster " + p.member.Name + " did not answer the dry run"
	case errors.As(err, new(fleet.UncertainError)):
		return searchv1alpha1.NodeUnknown, err.Error()
	case wrote:
		return searchv1alpha1.NodePartial, err.Error()
	}
	return searchv1alpha1.NodeFailed, err.Error()
}

// step makes one patch of a node. On a conflict it reads the node again and computes the patch anew, so that
// nobody else's change is lost.
func (p *part) step(ctx context.Context, t *task, subresource string, compute func(*corev1.Node, *searchv1alpha1.NodePatchSpec) object) (wrote bool, err error) {
	for stale, tries := t.node == nil, 1; ; stale, tries = true, tries+1 {
		if stale {
			// By the second step the first may itself have changed the labels that were selected.
			if err := p.read(ctx, t, subresource == ""); err != nil {
				return false, err
			}
		}
		patch := compute(t.node, p.spec)
		if len(patch) == 0 {
			return false, nil
		}
		after, err := p.patch(ctx, t.node, subresource, patch)
		switch {
		case err == nil:
			t.node = after
			if left := compute(after, p.spec); len(left) > 0 {
				return !reflect.DeepEqual(left, patch), errUndone
			}
			return true, nil
		case apierrors.IsNotFound(err):
			return false, skipError("the node is gone")
		case !apierrors.IsConflict(err) && !apierrors.IsTooManyRequests(err), time.Since(p.began) > startLimit:
			return false, err
		case !member.Pause(ctx, rand.N(time.Duration(min(tries, 20))*10*time.Millisecond), err):
			return false, err
		}
	}
}

func (p *part) read(ctx context.Context, t *task, checkLabels bool) error {
	node := &corev1.Node{}
	err := member.Decode(p.send, member.NewRequest(ctx, http.MethodGet, nodesPath+"/"+t.Name, nil, nil), node)
	switch {
	case apierrors.IsNotFound(err):
		return skipError("the node is gone")
	case err != nil:
		return err
	case t.UID != "" && t.UID != node.UID:
		return skipError("the node of that name has another UID")
	case checkLabels && p.selector != nil && !p.selector.Matches(labels.Set(node.Labels)):
		return skipError("the node no longer matches the selector")
	}
	t.node, t.UID = node, node.UID
	return nil
}

func (p *part) patch(ctx context.Context, node *corev1.Node, subresource string, patch object) (*corev1.Node, error) {
	// The version alone pins it. With another node's UID, the member would answer 422 where a conflict is meant.
	body, err := json.Marshal(rewrite.WithMetadata(patch, object{"resourceVersion": node.ResourceVersion}))
	if err != nil {
		return nil, err
	}
	query := url.Values{}
	if p.dryRun {
		query.Set("dryRun", metav1.DryRunAll)
	}
	req := member.NewRequest(ctx, http.MethodPatch, nodesPath+"/"+node.Name+subresource, query, bytes.NewReader(body))
	req.Header.Set("Content-Type", string(types.MergePatchType))
	resp, err := p.send(req)
	if err != nil {
		return nil, err
	}
	after := &corev1.Node{}
	err = member.Decode(func(*http.Request) (*http.Response, error) { return resp, nil }, req, after)
	// A server error, or a reply that broke off, does not say whether the write was stored.
	if err != nil && resp.StatusCode/100 != 4 {
		return nil, fleet.Unanswered(p.member, req.Method, err)
	}
	return after, err
}
