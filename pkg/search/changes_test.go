package search

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizerfactory"
	apirequest "k8s.io/apiserver/pkg/endpoints/request"

	"fleetlens.io/fleetlens/internal/config"
	"fleetlens.io/fleetlens/internal/fleet"
	"fleetlens.io/fleetlens/internal/history"
	"fleetlens.io/fleetlens/internal/ingest"
	"fleetlens.io/fleetlens/internal/member"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
	"fleetlens.io/fleetlens/test/fakemember"
)

func TestATimelineIsNotCompleteWithoutAKindThatCouldNeverBeListed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fake, options, stopped := fakemember.New("m1"), ingest.DefaultOptions(), make(chan struct{})
		fake.Intercept(func(r fakemember.Request) error {
			if r.Resource == "nodes" {
				return fakemember.Refusal(http.StatusForbidden)
			}
			return nil
		})
		options.History = history.New(history.Options{Dir: t.TempDir(), Retention: time.Hour, Size: 1 << 30})
		f := fleet.New(fleet.Options{Ingester: options})
		go func() { defer close(stopped); f.Run(t.Context()) }()
		t.Cleanup(func() { <-stopped })
		f.Configure(t.Context(), config.Fleet{Members: []member.Spec{fake.Serve(t)}, Rules: []config.Rule{{
			Selectors: []fleetv1alpha1.ResourceSelector{{APIVersion: "v1", Kind: "ConfigMap"}, {APIVersion: "v1", Kind: "Node"}},
		}}})
		time.Sleep(2 * time.Second)

		ann, since := &user.DefaultInfo{Name: "ann"}, metav1.NewMicroTime(time.Now().Add(-time.Second))
		ask := func(namespaces ...string) *searchv1alpha1.QueryStatus {
			s := New(f, authorizerfactory.NewAlwaysAllowAuthorizer()).(*storage)
			status, err := s.answer(apirequest.WithUser(t.Context(), ann), ann, searchv1alpha1.QuerySpec{Namespaces: namespaces, Changes: &searchv1alpha1.ChangesSpec{Since: &since}})
			if err != nil {
				t.Fatal(err)
			}
			return status
		}
		if status := ask(); status.Complete || !strings.Contains(strings.Join(status.Warnings, "\n"), "the history of nodes is missing") {
			t.Errorf("complete is %v, with the warnings %q", status.Complete, status.Warnings)
		}
		if status := ask("shop"); !status.Complete {
			t.Errorf("a namespace, which has no nodes, has the warnings %q", status.Warnings)
		}
	})
}

func TestOnlyGapsOfAboutTheSameTimeAreShownAsOne(t *testing.T) {
	noon := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	var h holes
	for cluster, until := range map[string]time.Duration{"m1": 5 * time.Minute, "m2": 5*time.Minute + time.Second, "joined": 50 * time.Minute} {
		h.add(cluster, "pods", history.Gap{Since: noon, Until: noon.Add(until), Why: "not begun"})
	}
	h.add("waiting", "pods", history.Gap{Since: noon, Why: "not begun"})
	h.add("m1", "pods", history.Gap{Since: noon.Add(10 * time.Minute), Why: "away"})
	h.add("m2", "pods", history.Gap{Since: noon.Add(40 * time.Minute), Why: "away"})
	var got []string
	for _, gap := range h.list() {
		text := strings.Join(gap.Clusters, ",") + " " + gap.Since.UTC().Format("04:05-")
		if gap.Until != nil {
			text += gap.Until.UTC().Format("04:05")
		}
		got = append(got, text)
	}
	if slices.Sort(got); !slices.Equal(got, []string{"joined 00:00-50:00", "m1 10:00-", "m1,m2 00:00-05:01", "m2 40:00-", "waiting 00:00-"}) {
		t.Errorf("the gaps are %q", got)
	}
}
