package commands

import (
	"context"
	"encoding/base64"
	"encoding/csv"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
	"fleetlens.io/fleetlens/test/querytest"
)

func newQueryUser(t *testing.T) *harness.User { return querytest.NewUser(t, fleet) }

const queryCostly = "lists.range(1000).all(a, lists.range(1000).all(b, a + b >= 0))"

func TestQueryShowsNothingOfAMemberThatRefuses(t *testing.T) {
	t.Parallel()
	namespace, alice := fleet.NewNamespace(t), newQueryUser(t)
	_, err := alice.Allow(t.Context(), fleet.Member("m1"), namespace, harness.Rule("list", "", "pods"))
	harness.Must(t, err)
	fixture.AddPods(t, "m1", namespace, "web")
	querytest.Until(t, admin, 1, fixture.PodQuery(namespace))

	var specs []searchv1alpha1.QuerySpec
	for _, edit := range []func(*searchv1alpha1.QuerySpec){
		func(*searchv1alpha1.QuerySpec) {},
		func(s *searchv1alpha1.QuerySpec) { s.Kinds = nil },
		func(s *searchv1alpha1.QuerySpec) { s.Text = "hidden" },
		func(s *searchv1alpha1.QuerySpec) { s.GroupBy = []string{"cluster"} },
		func(s *searchv1alpha1.QuerySpec) { s.Where = "object.spec[object.metadata.name]" },
		func(s *searchv1alpha1.QuerySpec) { s.Where = "cluster == 'm1' || " + queryCostly },
		func(s *searchv1alpha1.QuerySpec) { s.Drift = &searchv1alpha1.DriftSpec{IncludeEqual: true} },
		func(s *searchv1alpha1.QuerySpec) { s.Clusters.ClusterNames = []string{"m2"} },
		func(s *searchv1alpha1.QuerySpec) {
			*s = searchv1alpha1.QuerySpec{Related: &searchv1alpha1.ObjectName{Cluster: "m2", Kind: "pod", Namespace: namespace, Name: "hidden"}}
		},
	} {
		spec := fixture.PodQuery(namespace)
		edit(&spec)
		specs = append(specs, spec)
	}
	const refused = "m1=Current m2=Forbidden m3=Forbidden"
	want := []string{
		`1 ["web@m1"] null null null ` + refused,
		`1 ["web@m1"] null null null m1=Forbidden m2=Forbidden m3=Forbidden`,
		`0 null null null null ` + refused,
		`1 null [{"key":{"cluster":"m1"},"count":1}] null null ` + refused,
		`0 null null [{"field":"spec.where","objects":1,"message":"no such key: web"}] null ` + refused,
		`1 ["web@m1"] null null null ` + refused,
		`1 null null null [{"apiVersion":"v1","kind":"Pod","namespace":"` + namespace +
			`","name":"web","drifted":false,"variants":[{"clusters":["m1"]}],"unknown":["m2","m3"]}] ` + refused,
		"Forbidden", "Forbidden",
	}
	check := func() {
		for i, spec := range specs {
			harness.Eventually(t, func(ctx context.Context) error {
				s, err := querytest.Ask(ctx, alice, spec)
				got := string(apierrors.ReasonForError(err))
				if err == nil && !s.Complete {
					got = fmt.Sprint(s.Matched, " ", querytest.JSON(fixture.RowNames(s)), " ", querytest.JSON(s.Groups), " ", querytest.JSON(s.Unevaluated), " ", querytest.JSON(s.Drift), " ", fixture.MemberStates(s))
				}
				if got != want[i] {
					return fmt.Errorf("%s\ngot  %s (%w)\nwant %s", querytest.JSON(spec), got, err, want[i])
				}
				return nil
			})
		}
	}
	check()
	fixture.AddPods(t, "m2", namespace, "web", "hidden")
	querytest.Until(t, admin, 3, fixture.PodQuery(namespace))
	check()

	for _, scope := range []string{"all", "m1", "no-such-scope"} {
		spec := fixture.PodQuery(namespace)
		spec.Scope = scope
		if _, err := querytest.Ask(t.Context(), alice, spec); !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), `cannot get resource "proxying/proxy" named "`+scope) {
			t.Errorf("scope %s: %v", scope, err)
		}
	}
}

func TestQueryPagesComeFromOneSnapshot(t *testing.T) {
	t.Parallel()
	namespace := fleet.NewNamespace(t)
	fixture.AddPods(t, "m1", namespace, "b", "d", "f")
	harness.Must(t, fleet.Member("m2").Expose(t.Context(), namespace, "s", map[string]string{"app": "s"}))
	spec := searchv1alpha1.QuerySpec{Kinds: []string{"svc", "po"}, Namespaces: []string{namespace}, Limit: 1}
	status := querytest.Until(t, admin, 4, spec)

	fixture.AddPods(t, "m2", namespace, "a", "e")
	harness.Must(t, fleet.Member("m1").Client.CoreV1().Pods(namespace).Delete(t.Context(), "d", metav1.DeleteOptions{}))
	harness.Must(t, fleet.Member("m2").Client.CoreV1().Services(namespace).Delete(t.Context(), "s", metav1.DeleteOptions{}))
	querytest.Until(t, admin, 0, searchv1alpha1.QuerySpec{Kinds: spec.Kinds, Namespaces: spec.Namespaces, Where: "object.metadata.name in ['d', 's']"})
	querytest.Until(t, admin, 4, fixture.PodQuery(namespace))

	names := fixture.RowNames(status)
	for spec.Limit = 2; status.Continue != ""; names = append(names, fixture.RowNames(status)...) {
		spec.Continue = status.Continue
		status = querytest.Until(t, admin, 4, spec)
	}
	if want := []string{"b@m1", "d@m1", "f@m1", "s@m2"}; !slices.Equal(names, want) {
		t.Errorf("got %q, want %q", names, want)
	}
	if _, err := querytest.Ask(t.Context(), newQueryUser(t), spec); !apierrors.IsForbidden(err) {
		t.Errorf("with another's token: %v", err)
	}
	text, err := base64.RawURLEncoding.DecodeString(spec.Continue)
	harness.Must(t, err)
	ancient := spec
	ancient.Continue = base64.RawURLEncoding.EncodeToString(regexp.MustCompile(`"Version":\d+`).ReplaceAll(text, []byte(`"Version":1000000000000000`)))
	if _, err := querytest.Ask(t.Context(), admin, ancient); !apierrors.IsResourceExpired(err) {
		t.Errorf("with a token from before the history: %v", err)
	}
	spec.Text = "b"
	if _, err := querytest.Ask(t.Context(), admin, spec); !apierrors.IsInvalid(err) || !strings.Contains(err.Error(), "another query") {
		t.Errorf("with another query's token: %v", err)
	}
}

func TestQueryRefusesABadSpec(t *testing.T) {
	t.Parallel()
	namespace := fleet.NewNamespace(t)
	fixture.AddPods(t, "m1", namespace, "web")
	querytest.Until(t, admin, 1, fixture.PodQuery(namespace))
	for want, edit := range map[string]func(*searchv1alpha1.QuerySpec){
		"spec.where: 2:3: undeclared reference to 'objet'": func(s *searchv1alpha1.QuerySpec) { s.Where = "'é' == 'é' &&\n  objet.x" },
		"spec.where: 1:1: the result must be true":         func(s *searchv1alpha1.QuerySpec) { s.Where = "cluster" },
		"spec.where: it has 5000 characters":               func(s *searchv1alpha1.QuerySpec) { s.Where = strings.Repeat("(", 5000) },
		"spec.where: it costs too much":                    func(s *searchv1alpha1.QuerySpec) { s.Where = queryCostly },
		"spec.columns[0].expression: 1:8: Syntax error": func(s *searchv1alpha1.QuerySpec) {
			s.Columns = []searchv1alpha1.Column{{Name: "a", Expression: "object."}}
		},
		"spec.columns[1].name: a column needs": func(s *searchv1alpha1.QuerySpec) {
			s.Columns = slices.Repeat([]searchv1alpha1.Column{{Name: "a", Expression: "1"}}, 2)
		},
		"spec.kinds[0]: no cluster that has answered": func(s *searchv1alpha1.QuerySpec) { s.Kinds = []string{"pdos"} },
		`spec.sort[0]: "Restart" is not a column`:     func(s *searchv1alpha1.QuerySpec) { s.Sort = []string{"-Restart"} },
		`spec.sort[0]: "name" is not count`:           func(s *searchv1alpha1.QuerySpec) { s.GroupBy, s.Sort = []string{"cluster"}, []string{"name"} },
		"spec.limit: it must be from 1":               func(s *searchv1alpha1.QuerySpec) { s.Limit = -1 },
		"spec.continue: it is not":                    func(s *searchv1alpha1.QuerySpec) { s.Continue = "e30" },
		`spec.namespaces[0]: "a/b" is not`:            func(s *searchv1alpha1.QuerySpec) { s.Namespaces = []string{"a/b"} },
		"spec.clusters.clusterNames[0]: scope": func(s *searchv1alpha1.QuerySpec) {
			s.Clusters = fleetv1alpha1.ClusterSelector{ClusterNames: []string{"m9"}}
		},
		"spec.sort: it does not go with drift":    func(s *searchv1alpha1.QuerySpec) { s.Drift, s.Sort = &searchv1alpha1.DriftSpec{}, []string{"name"} },
		`spec.drift.baseline: "m9"`:               func(s *searchv1alpha1.QuerySpec) { s.Drift = &searchv1alpha1.DriftSpec{Baseline: "m9"} },
		"spec.drift.ignore[0]: a path looks like": func(s *searchv1alpha1.QuerySpec) { s.Drift = &searchv1alpha1.DriftSpec{Ignore: []string{"spec..a"}} },
	} {
		spec := fixture.PodQuery(namespace)
		edit(&spec)
		harness.Eventually(t, func(ctx context.Context) error {
			_, err := querytest.Ask(ctx, admin, spec)
			if status, ok := errors.AsType[*apierrors.StatusError](err); ok && status.ErrStatus.Code == 422 {
				if cause := status.ErrStatus.Details.Causes[0]; strings.HasPrefix(cause.Field+": "+cause.Message, want) {
					return nil
				}
			}
			return fmt.Errorf("got %w, want %s", err, want)
		})
	}
}

func TestQueryCommandsPrintObjectsTextAsText(t *testing.T) {
	t.Parallel()
	const nasty = "=1+1\x1b]0;x\a\u009b31m\x7f\r\n\tend"
	namespace, kubeconfig := fleet.NewNamespace(t), fixture.HostKubeconfig(t, admin)
	for _, m := range fleet.Members {
		pod := harness.NewPod(namespace, "web", "", nil)
		pod.Annotations = map[string]string{"note": nasty + m.Name}
		_, err := m.RunPod(t.Context(), pod, func(status *corev1.PodStatus) {
			status.Phase, status.Reason, status.Message = corev1.PodFailed, nasty, nasty
		})
		harness.Must(t, err)
	}
	querytest.Until(t, admin, 3, searchv1alpha1.QuerySpec{Kinds: []string{"pods"}, Namespaces: []string{namespace}, FieldSelector: "status.phase=Failed"})
	for _, args := range [][]string{
		{"search", "-k", "pods", "--column", "note=object.metadata.annotations.note", "--column", "bad=object[object.status.reason]"},
		{"problems"}, {"drift", "pods"}, {"tree", "pod/web@m1"},
	} {
		for _, format := range []string{"table", "json", "yaml", "csv"} {
			var result harness.Result
			harness.Eventually(t, func(ctx context.Context) error {
				result = querytest.Command(ctx, kubeconfig, slices.Concat(args, []string{"-n", namespace, "-o", format})...)
				return fixture.Lacks(result.Stdout, "=1+1")
			})
			if strings.ContainsFunc(result.Stdout+result.Stderr, func(c rune) bool { return c != '\n' && unicode.IsControl(c) }) {
				t.Errorf("a control character is printed: %q", result)
			}
			if format == "csv" {
				records, err := csv.NewReader(strings.NewReader(result.Stdout)).ReadAll()
				if err != nil || slices.ContainsFunc(slices.Concat(records...), func(cell string) bool { return strings.HasPrefix(cell, "=") }) {
					t.Errorf("a cell is a formula (%v): %s", err, result)
				}
			}
		}
	}
}
