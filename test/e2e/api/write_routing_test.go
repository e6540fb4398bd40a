package api

import (
	"testing"

	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

func TestKubectlRefusesANameThatSeveralMembersHold(t *testing.T) {
	t.Parallel()
	s := fixture.NewSite(t)
	s.Plant(t, "m1", "m2")
	s.KeepUnchanged(t, "m1", "m2")
	kubectl := admin.Kubectl("all").In(s.Namespace)
	for command, choices := range map[string]string{
		"delete deploy web":           "web@m1, web@m2",
		"label deploy web tier=front": "web@m1, web@m2",
		"delete pods -l app=web":      "web-0@m1, web-0@m2",
		"exec web-0 -- hostname":      "web-0@m1, web-0@m2",
		"drain " + s.Namespace:        s.Namespace + "@m1, " + s.Namespace + "@m2",
	} {
		fixture.WantKubectl(t, kubectl, command, 1, "exists in 2 clusters: name one of "+choices, "-l in the context qualified")
	}
	fixture.WantKubectl(t, kubectl, "get deploy web -o yaml", 1, "(BadRequest)")
}

func TestKubectlDrainEvictsInOneMember(t *testing.T) {
	t.Parallel()
	t.Run("a node that both have", func(t *testing.T) {
		s := fixture.NewSite(t)
		s.Plant(t, "m1", "m2")
		s.KeepUnchanged(t, "m2")
		fixture.WantKubectl(t, admin.Kubectl("all"), "drain --ignore-daemonsets "+s.Namespace+"@m1", 0, "pod/web-0@m1 evicted")
		s.WantPods(t, "m1", "agent-0")
	})
	t.Run("a node that one has", func(t *testing.T) {
		s, m2 := fixture.NewSite(t), fleet.Member("m2")
		elsewhere := s.Namespace + "-other"
		s.AddNode(t, m2, elsewhere)
		s.PlantAgent(t, m2, elsewhere)
		_, err := m2.RunPod(t.Context(), harness.NewPod(s.Namespace, "web-0", elsewhere, nil))
		harness.Must(t, err)
		s.Plant(t, "m1")
		s.KeepUnchanged(t, "m2")
		fixture.WantKubectl(t, admin.Kubectl("all"), "drain --ignore-daemonsets "+s.Namespace, 0, "pod/web-0@m1 evicted")
		s.WantPods(t, "m1", "agent-0")
	})
}
