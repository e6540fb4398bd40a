package search

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"fleetlens.io/fleetlens/internal/fleet"
	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/discovery"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// read is one list that a query needs.
type read struct {
	resource  *discovery.Resource
	namespace string
	members   []*member.Member
	// unnamed is set for what is read because it is cached. Others asked for it, so a refusal must not describe it.
	unnamed bool
	// onDemand is set for an unnamed read that every member has only because someone asked.
	onDemand bool

	asked fleet.Read
	stored

	// Once it is open, it has a visibility or an error, and a part for each member that was asked.
	visibility *fleet.Visibility
	err        error
	parts      []part
}

type readKey struct {
	resource  schema.GroupVersionResource
	namespace string
}

// part is one member's part in a read.
type part struct {
	searchv1alpha1.QueryMember
	// only lists the namespaces that are current, if just some are cached.
	only []string
}

// knows reports whether the read tells for sure what the member has in a namespace.
func (p part) knows(namespace string) bool {
	return p.State == searchv1alpha1.MemberCurrent || slices.Contains(p.only, namespace)
}

// locate works out what the read asks, and where that is.
func (r *read) locate(caller *fleet.Caller, labelSelector, fieldSelector string) {
	if len(r.members) < len(caller.Members) {
		var names []string
		for _, m := range r.members {
			names = append(names, m.Name)
		}
		if strings.TrimSpace(labelSelector) != "" {
			labelSelector += ","
		}
		labelSelector += fmt.Sprintf("%s in (%s)", fleetv1alpha1.ClusterKey, strings.Join(names, ","))
	}
	r.asked = fleet.Read{Resource: r.resource, Namespace: r.namespace}
	r.asked.Selection, r.err = fleet.ParseSelection(labelSelector, fieldSelector, caller.Names())
	r.place(caller)
}

func (r *read) open(ctx context.Context, caller *fleet.Caller) {
	if r.err == nil {
		r.err = r.store.open(ctx, r, r.asked)
	}
	if r.err != nil {
		r.fail(r.err)
		return
	}
	for i := range r.visibility.States {
		r.parts = append(r.parts, r.partOf(caller, &r.visibility.States[i]))
	}
}

func (r *read) fail(err error) {
	r.err = err
	unanswered, hasReasons := errors.AsType[*fleet.UnansweredError](err)
	for _, m := range r.members {
		p := part{QueryMember: searchv1alpha1.QueryMember{Name: m.Name, State: searchv1alpha1.MemberLeftOut, Message: err.Error()}}
		switch {
		case hasReasons:
			p.Message = cmp.Or(unanswered.Reasons[m.Name], p.Message)
		case apierrors.IsForbidden(err):
			p.State, p.Message = searchv1alpha1.MemberForbidden, r.refusal()
		case r.unnamed && apierrors.IsBadRequest(err): // its objects lack the selector's field, so none match
			p.State, p.Message = searchv1alpha1.MemberCurrent, ""
		}
		r.parts = append(r.parts, p)
	}
}

func (r *read) refusal() string {
	switch {
	case r.unnamed:
		return "you may not list some of what is cached: name the kinds and namespaces that you may"
	case r.namespace != "":
		return fmt.Sprintf("you may not list %s in namespace %s", r.resource, r.namespace)
	case r.resource.Namespaced:
		return fmt.Sprintf("you may not list %s in all namespaces", r.resource)
	}
	return fmt.Sprintf("you may not list %s", r.resource)
}

func (r *read) partOf(caller *fleet.Caller, s *fleet.MemberState) part {
	p := part{QueryMember: searchv1alpha1.QueryMember{Name: s.Member.Name}}
	p.State, p.Message = caller.Explain(r.visibility, s)
	if p.State == searchv1alpha1.MemberForbidden {
		p.Message = r.refusal()
	}
	if !s.Answers() {
		return p
	}
	for _, want := range r.visibility.Selection.In(s.Member.Name).Fields {
		if s.Source != nil && !s.Source.Selects(want.Field) {
			p.State, p.Message = searchv1alpha1.MemberLeftOut, fmt.Sprintf("it cannot select %s by %s", r.resource, want.Field)
			return p
		}
	}
	if p.State == searchv1alpha1.MemberCurrent && len(s.Only) > 0 {
		p.State, p.Message, p.only = searchv1alpha1.MemberLeftOut, "its "+s.Narrowness(r.resource), s.Only
	}
	return p
}
