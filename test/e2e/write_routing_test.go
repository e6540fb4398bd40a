package e2e

import (
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	"fleetlens.io/fleetlens/test/harness"
)

func (s *writeSite) wantPods(t *testing.T, member string, want ...string) {
	t.Helper()
	pods, err := fleet.Member(member).Client.CoreV1().Pods(s.namespace).List(t.Context(), metav1.ListOptions{})
	harness.Must(t, err)
	var got []string
	for _, pod := range pods.Items {
		got = append(got, pod.Name)
	}
	if !slices.Equal(got, want) {
		t.Errorf("want the pods %v in %s, got %v", want, member, got)
	}
}

func TestKubectlRefusesANameThatSeveralMembersHold(t *testing.T) {
	s := newWriteSite(t)
	s.plant(t, "m1", "m2")
	s.keepUnchanged(t, "m1", "m2")
	kubectl := admin.Kubectl("all").In(s.namespace)
	for command, choices := range map[string]string{
		"delete deploy web":           "web@m1, web@m2",
		"label deploy web tier=front": "web@m1, web@m2",
		"delete pods -l app=web":      "web-0@m1, web-0@m2",
		"exec web-0 -- hostname":      "web-0@m1, web-0@m2",
		"drain " + s.namespace:        s.namespace + "@m1, " + s.namespace + "@m2",
	} {
		wantKubectl(t, kubectl, command, 1, "exists in 2 clusters: name one of "+choices)
	}
	wantKubectl(t, kubectl, "get deploy web", 1, "(BadRequest)")
}

func TestKubectlStaysInTheNamedMember(t *testing.T) {
	s := newWriteSite(t)
	s.cacheEveryKind(t)
	s.plant(t, "m1", "m2", "m3")
	s.keepUnchanged(t, "m1", "m3")
	kubectl, others := admin.Kubectl("all").In(s.namespace), []harness.AuditLog{fleet.Member("m1").Audit(), fleet.Member("m3").Audit()}
	for _, test := range [][2]string{
		{"exec deploy/web@m2 -- printenv MEMBER", "m2\n"},
		{"logs deploy/web@m2", "serving in m2."},
		{"describe deploy web@m2", "scaled in m2."},
		{"describe node " + s.namespace + "@m2", "(2 in total)"},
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
		output := wantKubectl(t, kubectl, test[0], 0, test[1])
		if strings.Contains(output, "@m1") || strings.Contains(output, "in m1") || strings.Contains(output, "@m3") || strings.Contains(output, "in m3") {
			t.Errorf("%s shows another member:\n%s", test[0], output)
		}
		s.stored(t, "m2")
	}
	wantKubectl(t, fleet.Member("m2").Kubectl().In(s.namespace), "get deploy,svc,hpa -o name", 0,
		"service/front\nservice/web\nhorizontalpodautoscaler.autoscaling/web\n")
	wantKubectl(t, kubectl, "get deploy web@m2", 1, "NotFound")
	for _, audit := range others {
		events, err := audit.Events()
		harness.Must(t, err)
		for _, event := range events {
			// After a 404 kubectl gets the Namespace, which any member may answer for.
			if event.ImpersonatedUser != nil && strings.Contains(event.RequestURI, s.namespace) && event.ObjectRef.Resource != "namespaces" {
				t.Errorf("another member was sent %s %s", event.Verb, event.RequestURI)
			}
		}
	}
}

func TestKubectlDrainEvictsInOneMember(t *testing.T) {
	t.Run("a node that both have", func(t *testing.T) {
		s := newWriteSite(t)
		s.plant(t, "m1", "m2")
		s.keepUnchanged(t, "m2")
		wantKubectl(t, admin.Kubectl("all"), "drain --ignore-daemonsets "+s.namespace+"@m1", 0, "pod/web-0@m1 evicted")
		s.wantPods(t, "m1", "agent-0")
	})
	t.Run("a node that one has", func(t *testing.T) {
		s, m2 := newWriteSite(t), fleet.Member("m2")
		elsewhere := s.namespace + "-other"
		s.addNode(t, m2, elsewhere)
		s.plantAgent(t, m2, elsewhere)
		_, err := m2.RunPod(t.Context(), harness.NewPod(s.namespace, "web-0", elsewhere, nil))
		harness.Must(t, err)
		s.plant(t, "m1")
		s.keepUnchanged(t, "m2")
		wantKubectl(t, admin.Kubectl("all"), "drain --ignore-daemonsets "+s.namespace, 0, "pod/web-0@m1 evicted")
		s.wantPods(t, "m1", "agent-0")
	})
}

func TestWritePolicyOfAMemberAndOfAScope(t *testing.T) {
	s, m1 := newWriteSite(t), fleet.Member("m1")
	for _, m := range fleet.Members[:2] {
		_, err := m.RunPod(t.Context(), harness.NewPod(s.namespace, "web-"+m.Name, "", map[string]string{"app": "web"}))
		harness.Must(t, err)
	}
	s.awaitCache(t)
	all, view, own := admin.Kubectl("all").In(s.namespace), admin.Kubectl("view").In(s.namespace), admin.Kubectl("m1").In(s.namespace)

	wantKubectl(t, view, "delete pods -l app=web", 1, `scope "view" is read-only`)
	wantKubectl(t, view, "delete pod web-m1@m1", 1, `scope "view" is read-only`)
	s.wantPods(t, "m2", "web-m2")

	t.Run("None", func(t *testing.T) {
		rejoinForWrites(t, m1, harness.WithSpec(func(spec *fleetv1alpha1.ClusterSpec) { spec.Writes = fleetv1alpha1.WritesNone }))
		wantKubectl(t, all, "delete pod web-m1@m1", 1, "cluster m1 takes no writes")
		wantKubectl(t, all, "run new@m1 --image=app", 1, "cluster m1 takes no writes")
		wantKubectl(t, own, "delete pod web-m1", 1, "cluster m1 takes no writes")
		wantKubectl(t, all, "get pod web-m1", 0, "Running")
		s.wantPods(t, "m1", "web-m1")
	})
	t.Run("Named", func(t *testing.T) {
		rejoinForWrites(t, m1, harness.WithSpec(func(spec *fleetv1alpha1.ClusterSpec) { spec.Writes = fleetv1alpha1.WritesNamed }))
		wantKubectl(t, all, "delete pods -l app=web", 1, "cluster m1 takes only writes that name it: use web-m1@m1", `"web-m2" deleted`)
		s.wantPods(t, "m1", "web-m1")
		s.wantPods(t, "m2")
		wantKubectl(t, all, "delete pod web-m1@m1", 0)
		s.wantPods(t, "m1")
	})
}
