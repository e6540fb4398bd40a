package disruptive

import (
	"strings"
	"testing"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

func TestKubectlStaysInTheNamedMember(t *testing.T) {
	s := fixture.NewSite(t)
	s.CacheEveryKind(t)
	s.Plant(t, "m1", "m2", "m3")
	s.KeepUnchanged(t, "m1", "m3")
	kubectl, others := admin.Kubectl("all").In(s.Namespace), []harness.AuditLog{fleet.Member("m1").Audit(), fleet.Member("m3").Audit()}
	for _, test := range [][2]string{
		{"exec deploy/web@m2 -- printenv MEMBER", "m2\n"},
		{"logs deploy/web@m2", "serving in m2."},
		{"describe deploy web@m2", "scaled in m2."},
		{"describe node " + s.Namespace + "@m2", "(2 in total)"},
		{"events --for deploy/web@m2", "scaled in m2."},
		{"rollout status deploy/web@m2", `"web@m2" successfully rolled out`},
		{"rollout undo deploy/web@m2", "web@m2 rolled back"},
		{"wait --for=jsonpath={.status.readyReplicas}=1 deploy/web@m2", "web@m2 condition met"},
		{"delete svc web@m2", `"web@m2" deleted`},
		{"expose deploy web@m2 --port=80", "service/web@m2 exposed"},
		{"expose deploy web@m2 --port=80 --name=front", "service/front exposed"},
		{"autoscale deploy web@m2 --max=2", "web@m2 autoscaled"},
		{"create serviceaccount robot@m2", "robot@m2 created"},
		{"create secret generic anchor@m2", "anchor@m2 created"},
		{"create token robot@m2 --bound-object-kind=Secret --bound-object-name=anchor@m2", "eyJ"},
		{"delete deploy web@m2", `"web@m2" deleted`},
	} {
		output := fixture.WantKubectl(t, kubectl, test[0], 0, test[1])
		if strings.Contains(output, "@m1") || strings.Contains(output, "in m1") || strings.Contains(output, "@m3") || strings.Contains(output, "in m3") {
			t.Errorf("%s shows another member:\n%s", test[0], output)
		}
		s.Stored(t, "m2")
	}
	fixture.WantKubectl(t, fleet.Member("m2").Kubectl().In(s.Namespace), "get deploy,svc,hpa -o name", 0,
		"service/front\nservice/web\nhorizontalpodautoscaler.autoscaling/web\n")
	fixture.WantKubectl(t, kubectl, "get deploy web@m2", 1, "NotFound")
	for _, audit := range others {
		events, err := audit.Events()
		harness.Must(t, err)
		for _, event := range events {
			// After a 404 kubectl gets the Namespace, which any member may answer for.
			if event.ImpersonatedUser != nil && strings.Contains(event.RequestURI, s.Namespace) && event.ObjectRef.Resource != "namespaces" {
				t.Errorf("another member was sent %s %s", event.Verb, event.RequestURI)
			}
		}
	}
}

func TestWritePolicyOfAMemberAndOfAScope(t *testing.T) {
	s, m1 := fixture.NewSite(t), fleet.Member("m1")
	for _, m := range fleet.Members[:2] {
		_, err := m.RunPod(t.Context(), harness.NewPod(s.Namespace, "web-"+m.Name, "", map[string]string{"app": "web"}))
		harness.Must(t, err)
	}
	s.AwaitCache(t)
	all, view, own := admin.Kubectl("all").In(s.Namespace), admin.Kubectl("view").In(s.Namespace), admin.Kubectl("m1").In(s.Namespace)

	fixture.WantKubectl(t, view, "delete pods -l app=web", 1, `scope "view" is read-only`)
	fixture.WantKubectl(t, view, "delete pod web-m1@m1", 1, `scope "view" is read-only`)
	s.WantPods(t, "m2", "web-m2")

	t.Run("None", func(t *testing.T) {
		rejoinForWrites(t, m1, harness.WithSpec(func(spec *fleetv1alpha1.ClusterSpec) { spec.Writes = fleetv1alpha1.WritesNone }))
		fixture.WantKubectl(t, all, "delete pod web-m1@m1", 1, "cluster m1 takes no writes")
		fixture.WantKubectl(t, all, "run new@m1 --image=app", 1, "cluster m1 takes no writes")
		fixture.WantKubectl(t, own, "delete pod web-m1", 1, "cluster m1 takes no writes")
		fixture.WantKubectl(t, all, "get pod web-m1", 0, "Running")
		s.WantPods(t, "m1", "web-m1")
	})
	t.Run("Named", func(t *testing.T) {
		rejoinForWrites(t, m1, harness.WithSpec(func(spec *fleetv1alpha1.ClusterSpec) { spec.Writes = fleetv1alpha1.WritesNamed }))
		fixture.WantKubectl(t, all, "delete pods -l app=web", 1, "cluster m1 takes only writes that name it: use web-m1@m1", `"web-m2" deleted`)
		s.WantPods(t, "m1", "web-m1")
		s.WantPods(t, "m2")
		fixture.WantKubectl(t, all, "delete pod web-m1@m1", 0)
		s.WantPods(t, "m1")
	})
}
