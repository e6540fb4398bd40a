package search

import (
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/request"

	"fleetlens.io/fleetlens/internal/config"
	"fleetlens.io/fleetlens/internal/fleet"
	"fleetlens.io/fleetlens/internal/ingest"
	"fleetlens.io/fleetlens/internal/member"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
	"fleetlens.io/fleetlens/test/fakemember"
)

// A walk can come to such a kind through an owner reference.
func TestAKindThatCannotBeWatchedMakesAWalkPartial(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := fleet.New(fleet.Options{Ingester: ingest.DefaultOptions()})
		go f.Run(t.Context())
		f.Configure(t.Context(), config.Fleet{
			Members: []member.Spec{fakemember.New("m1").Serve(t)},
			Rules:   []config.Rule{{Selectors: []fleetv1alpha1.ResourceSelector{{APIVersion: "v1", Kind: "ConfigMap"}}}},
		})
		synctest.Wait()
		caller, err := f.Open(request.WithUser(t.Context(), &user.DefaultInfo{Name: "alice"}), fleetv1alpha1.ScopeAll)
		if err != nil {
			t.Fatal(err)
		}
		resource := *caller.CatalogOf(caller.Members[0]).Lookup(corev1.SchemeGroupVersion.WithResource("configmaps"))
		resource.Verbs = []string{"get", "list"}

		r := &read{resource: &resource, namespace: "ns", members: caller.Members}
		r.locate(caller, "", "")
		if err := (&view{caller: caller}).openInEachStore(t.Context(), []*read{r}); err != nil {
			t.Fatal(err)
		}
		want := searchv1alpha1.QueryMember{Name: "m1", State: searchv1alpha1.MemberLeftOut, Message: "its configmaps cannot be watched"}
		if len(r.parts) != 1 || r.parts[0].QueryMember != want || r.listing != nil {
			t.Errorf("the read has the parts %+v, want %+v and no listing", r.parts, want)
		}
	})
}
