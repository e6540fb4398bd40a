package fleet

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"fleetlens.io/fleetlens/internal/ingest"
	"fleetlens.io/fleetlens/internal/member/access"
	"fleetlens.io/fleetlens/internal/member/discovery"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// Lists, watches, requests by name and queries all take their words about a member's state from this file.

// Explain says how far a member's part in an answer can be trusted and, unless it is current or forbidden, why.
func (c *Caller) Explain(v *Visibility, s *MemberState) (searchv1alpha1.MemberState, string) {
	leftOut := func(format string, args ...any) (searchv1alpha1.MemberState, string) {
		return searchv1alpha1.MemberLeftOut, fmt.Sprintf(format, args...)
	}
	switch resource := v.Resource; {
	case s.Mode == ingest.Unselected:
		return leftOut("no ResourceRegistry selects its %s", resource)
	case s.Mode == ingest.Absent:
		if others := c.CatalogOf(s.Member).Versions(resource.GVR.GroupResource()); len(others) > 0 {
			return leftOut("it serves %s as %s, not %s", resource, others[0].GVR.Version, resource.GVR.Version)
		}
	case s.Mode == ingest.Live && !v.Fetched:
		return leftOut("its %s cannot be watched", resource)
	case s.Answer == access.Refused:
		return searchv1alpha1.MemberForbidden, ""
	case s.doubt() != "":
		return leftOut("%s", cmp.Or(c.whyConnecting(s.Member), s.doubt()))
	case s.staleness() != "":
		return searchv1alpha1.MemberStale, s.staleness()
	}
	return searchv1alpha1.MemberCurrent, ""
}

// warnOf adds the Warnings of a list or a watch about one member. That no registry selects it is no news there.
func (c *Caller) warnOf(v *Visibility, verb string, s *MemberState) {
	switch state, why := c.Explain(v, s); {
	case state == searchv1alpha1.MemberForbidden && s.Member.Spec().Identity == "":
		v.warn("%s", s.leftOut(fmt.Sprintf("its context may not %s %s %s", verb, v.Resource, v.place())))
	case state == searchv1alpha1.MemberForbidden: // a tenant is not told about the clusters of others
		v.warn("clusters where you may not %s %s %s are left out", verb, v.Resource, v.place())
	case state == searchv1alpha1.MemberLeftOut && s.Mode != ingest.Unselected:
		v.warn("%s", s.leftOut(why))
	case state == searchv1alpha1.MemberStale:
		v.warn("%s", why)
	}
	if s.Answers() && s.confined {
		v.warn("cluster %s is shown only for %s: its context may not %s %s in all namespaces", s.Member.Name, s.onlyNamespaces(), verb, v.Resource)
	} else if s.Answers() && len(s.Only) > 0 {
		v.warn("%s", s.Narrowness(v.Resource))
	}
}

func (s *MemberState) leftOut(why string) string {
	return fmt.Sprintf("cluster %s is left out: %s", s.Member.Name, why)
}

// Narrowness says that only some of the namespaces that were asked for are kept.
func (s *MemberState) Narrowness(resource *discovery.Resource) string {
	if s.confined {
		return fmt.Sprintf("%s are shown only for %s, since its context may not list them in all", resource, s.onlyNamespaces())
	} else if s.isPast {
		return fmt.Sprintf("%s were recorded only in some namespaces: %s", resource, strings.Join(s.Only, ", "))
	}
	return fmt.Sprintf("%s are %s only in some namespaces: %s", resource, s.Mode, strings.Join(s.Only, ", "))
}

func (s *MemberState) onlyNamespaces() string {
	if len(s.Only) == 1 {
		return "namespace " + s.Only[0]
	}
	return "namespaces " + Some(s.Only)
}

// doubt says why the member, which may have objects for the caller, cannot answer. Otherwise it returns "".
func (s *MemberState) doubt() string {
	switch {
	case !s.Serves() || s.Answers() || s.Answer == access.Refused:
		return ""
	case s.Answer == access.Unknown:
		return s.Reason
	case s.isPast:
		return s.Problem.Error()
	case s.Problem != nil:
		return fmt.Sprintf("it has not synced: %v", s.Problem)
	}
	return "it has not synced yet"
}

// staleness says how old the member's objects are and why, if they are served although they are not current.
func (s *MemberState) staleness() string {
	if !s.Answers() || s.StaleSince.IsZero() {
		return ""
	} else if s.isPast {
		return fmt.Sprintf("cluster %s may be shown as it was at %s, where a gap in its history begins: %v", s.Member.Name, Clock(s.StaleSince), s.Problem)
	}
	return fmt.Sprintf("the data of cluster %s is %s old: %v", s.Member.Name, duration.HumanDuration(time.Since(s.StaleSince)), s.Problem)
}
