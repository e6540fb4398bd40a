package search

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/pod-security-admission/api"

	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/discovery"
	"fleetlens.io/fleetlens/internal/query/check"
	"fleetlens.io/fleetlens/internal/query/helm"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

const defaultWithin = 30 * 24 * time.Hour

var minorVersion = regexp.MustCompile(`^v?1\.(\d{2,3})(\.\d+)?$`)

func (p *causes) checkSets(spec *searchv1alpha1.CheckSpec) {
	if *spec == (searchv1alpha1.CheckSpec{}) {
		p.add(specPath("check"), "it needs one of upgrade, security and certificates")
	}
	if u := spec.Upgrade; u != nil && u.To != "" && !minorVersion.MatchString(u.To) {
		p.add(specPath("check", "upgrade", "to"), "%.20q is not a minor version of Kubernetes, such as 1.35", u.To)
	}
	if s := spec.Security; s != nil && !slices.Contains([]string{"", "baseline", "restricted"}, s.Level) {
		p.add(specPath("check", "security", "level"), "it must be baseline or restricted, not %.20q", s.Level)
	}
	if c := spec.Certificates; c != nil && c.Within != nil && c.Within.Duration < 0 {
		p.add(specPath("check", "certificates", "within"), "it must not be negative")
	}
}

func minorOf(m *member.Member) int {
	if info := m.Health().Version; info != nil {
		if parsed, err := version.ParseGeneric(info.GitVersion); err == nil {
			return int(parsed.Minor())
		}
	}
	return 0
}

// upgradeOf returns the upgrade to check a member for. There is none if that was not asked for, or has been made.
func (s *survey) upgradeOf(m *member.Member) (u check.Upgrade, isDue bool) {
	spec := s.plan.Check.Upgrade
	if spec == nil {
		return u, false
	}
	u.From = minorOf(m)
	if u.To = u.From + 1; spec.To != "" {
		u.To, _ = strconv.Atoi(minorVersion.FindStringSubmatch(spec.To)[1])
	}
	return u, u.From > 0 && u.To > u.From
}

func (s *survey) certificates() check.Certificates {
	c := check.Certificates{Now: s.plan.page.Now, Within: defaultWithin}
	if within := s.plan.Check.Certificates.Within; within != nil {
		c.Within = within.Duration
	}
	return c
}

// check answers with findings.
func (s *survey) check(ctx context.Context) (*searchv1alpha1.QueryStatus, error) {
	spec := s.plan.Check
	err := s.load(ctx, func(m *member.Member, resource *discovery.Resource) need {
		kind := groupKind(resource)
		if u, isDue := s.upgradeOf(m); isDue && u.Reads(kind) ||
			spec.Security != nil && slices.Contains(check.SecurityKinds(), kind.String()) ||
			spec.Certificates != nil && slices.Contains(check.AuthorityKinds(), kind.String()) {
			return needed
		}
		return unneeded
	})
	if err != nil {
		return nil, err
	}
	found := make([][]check.Finding, len(s.picked))
	s.askEachMember(ctx, func(ctx context.Context, i int, m *member.Member) { found[i] = s.checkDirectly(ctx, m) })
	err = s.inEachCluster(func(i int, m *member.Member) error {
		more, err := s.checkObjects(ctx, m)
		found[i] = append(found[i], slices.DeleteFunc(more, func(f check.Finding) bool { return f.Entry != nil && !s.selects(f.Entry) })...)
		return err
	})
	if err := cmp.Or(ctx.Err(), err); err != nil {
		return nil, err
	}
	status, err := s.finish()
	if err != nil {
		return nil, err
	}
	var all []searchv1alpha1.Finding
	for i, m := range s.picked {
		for _, f := range found[i] {
			f.Cluster = m.Name
			all = append(all, f.Finding)
		}
	}
	slices.SortFunc(all, check.Compare)
	if spec.Upgrade != nil {
		for _, m := range status.Members {
			status.Verdicts = append(status.Verdicts, s.verdictOf(m, all))
		}
	}
	status.Findings = cutToLimit(status, s.plan, all)
	return status, nil
}

func (s *survey) checkObjects(ctx context.Context, m *member.Member) (findings []check.Finding, err error) {
	c, spec := s.clusters[m.Name], s.plan.Check
	if spec.Security != nil {
		findings, err = check.Security(ctx, c, cmp.Or(api.Level(spec.Security.Level), api.LevelBaseline), cmp.Or(minorOf(m), check.KnownMinor))
	}
	if u, isDue := s.upgradeOf(m); isDue {
		findings = append(findings, u.Objects(c)...)
	}
	if spec.Certificates != nil {
		findings = append(findings, s.certificates().Authorities(c)...)
	}
	return findings, err
}

// checkDirectly makes the checks that read the member itself.
func (s *survey) checkDirectly(ctx context.Context, m *member.Member) (findings []check.Finding) {
	selector := s.plan.selection.In(m.Name).LabelSelector()
	if s.plan.Check.Certificates != nil {
		selectors := url.Values{"fieldSelector": {"type=kubernetes.io/tls"}, "labelSelector": {selector}}
		s.listDirectly(ctx, m, "TLS secrets", "secrets", selectors, func(secret string) { findings = append(findings, s.certificates().Secret(secret)...) })
	}
	u, isDue := s.upgradeOf(m)
	if s.plan.Check.Upgrade != nil && u.From == 0 {
		s.miss(m.Name, "upgrades", "its version is not known", nil)
	}
	if !isDue {
		return findings
	} else if u.To > check.KnownMinor {
		s.miss(m.Name, fmt.Sprintf("removals after 1.%d", check.KnownMinor), "this Fleetlens is older than they are", nil)
	}
	// Helm upgrades from the revision that is deployed, even if a later one has failed.
	deployed := helm.Latest{}
	s.eachRevision(ctx, m, selector, func(r helm.Revision) {
		if key := [2]string{r.Namespace, r.Name}; r.Status == "deployed" && deployed[key].Status != "deployed" {
			deployed[key] = r
		} else if r.Status != "uninstalled" && (r.Status == "deployed" || deployed[key].Status != "deployed") {
			deployed.Add(r)
		}
	})
	for _, r := range deployed {
		if findings = append(findings, u.Release(r)...); r.Err != nil {
			s.miss(m.Name, "the manifests of release "+r.Namespace+"/"+r.Name, r.Err.Error(), nil)
		}
	}
	if len(s.plan.Namespaces) > 0 || selector != "" {
		s.miss(m.Name, "the other objects", "an upgrade concerns the whole cluster, and the query only a part", nil)
		return findings
	}
	err := s.get(ctx, m, "/metrics", nil, func(metrics io.Reader) error {
		requested, err := u.Requests(metrics)
		findings = append(findings, requested...)
		return err
	})
	if apierrors.IsForbidden(err) {
		s.miss(m.Name, "requests for deprecated APIs", "you may not get /metrics", err)
	} else if err != nil {
		s.miss(m.Name, "requests for deprecated APIs", err.Error(), nil)
	}
	return findings
}

func (s *survey) verdictOf(state searchv1alpha1.QueryMember, findings []searchv1alpha1.Finding) searchv1alpha1.UpgradeVerdict {
	m := s.caller.Member(state.Name)
	v := searchv1alpha1.UpgradeVerdict{Cluster: m.Name, Readiness: searchv1alpha1.UpgradeUnknown}
	u, isDue := s.upgradeOf(m)
	if u.From == 0 {
		return v
	}
	v.From, v.To = fmt.Sprint("1.", u.From), fmt.Sprint("1.", u.To)
	switch {
	case !isDue:
		v.Readiness = searchv1alpha1.UpgradeDone
	case slices.ContainsFunc(findings, func(f searchv1alpha1.Finding) bool {
		return f.Cluster == m.Name && f.Severity == searchv1alpha1.SeverityCritical && strings.HasPrefix(f.Check, "upgrade/")
	}):
		v.Readiness = searchv1alpha1.UpgradeBlocked
	case state.State == searchv1alpha1.MemberCurrent && !s.gaps.has(m.Name):
		v.Readiness = searchv1alpha1.UpgradeReady
	}
	return v
}
