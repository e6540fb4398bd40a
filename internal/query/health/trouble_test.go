package health

import (
	"fmt"
	"slices"
	"testing"

	"sigs.k8s.io/yaml"

	"fleetlens.io/fleetlens/internal/object/rawjson"
)

func TestTroubleFollowsAnObjectThroughItsStates(t *testing.T) {
	const deployment = "Deployment.apps"
	conditions := func(list string) string { return "status: {conditions: [" + list + "]}" }
	ready := func(status string) string { return conditions(`{type: Ready, status: "` + status + `"}`) }
	waiting := func(reason string) string {
		return "status: {phase: Pending, containerStatuses: [{state: {waiting: {reason: " + reason + "}}}]}"
	}
	pods := func(desired, present, updated, ready int) string {
		status := fmt.Sprintf("observedGeneration: 1, replicas: %d, readyReplicas: %d", present, ready)
		if updated > 0 {
			status += fmt.Sprintf(", updatedReplicas: %d", updated)
		}
		return fmt.Sprintf("spec: {replicas: %d}, status: {%s}", desired, status)
	}
	daemons := func(desired, ready int) string {
		return fmt.Sprintf("status: {desiredNumberScheduled: %d, currentNumberScheduled: %[1]d, updatedNumberScheduled: %[1]d, numberReady: %d}", desired, ready)
	}
	for name, c := range map[string]struct {
		kind string
		// want has the trouble after each state but the first.
		states, want []string
	}{
		"a pod starts":               {"Pod", []string{"", waiting("ContainerCreating"), ready("True"), "status: {phase: Succeeded}"}, []string{"", "", ""}},
		"a pod keeps its first word": {"Pod", []string{"", waiting("ErrImagePull"), waiting("ImagePullBackOff"), ready("True")}, []string{"ErrImagePull", "ErrImagePull", ""}},
		"a pod finds a node, and crashes": {
			"Pod", []string{"", conditions("{type: PodScheduled, reason: Unschedulable}"), waiting("CrashLoopBackOff")}, []string{"Unschedulable", "CrashLoopBackOff"},
		},
		"a pod is evicted":         {"Pod", []string{ready("True"), "status: {phase: Failed, reason: Evicted}"}, []string{"Evicted"}},
		"a pod fails as it goes":   {"Pod", []string{ready("True"), "metadata: {deletionTimestamp: x}, status: {phase: Failed}"}, []string{""}},
		"a node joins and is lost": {"Node", []string{"", ready("False"), ready("True"), ready("Unknown"), ready("False"), ready("True")}, []string{"", "", "NotReady", "NotReady", ""}},
		"a node's disk fills":      {"Node", []string{ready("True"), conditions(`{type: Ready, status: "True"}, {type: DiskPressure, status: "True"}`)}, []string{"DiskPressure"}},
		"scaling":                  {deployment, []string{pods(2, 2, 2, 2), pods(4, 2, 2, 2), pods(4, 4, 4, 4), pods(0, 4, 4, 4), pods(0, 0, 0, 0)}, []string{"", "", "", ""}},
		"a rollout with a surge":   {deployment, []string{pods(2, 2, 2, 2), pods(2, 3, 1, 2), pods(2, 2, 1, 1), pods(2, 2, 2, 2)}, []string{"", "", ""}},
		"a rollout without one":    {deployment, []string{pods(2, 2, 2, 2), pods(2, 1, 0, 1), pods(2, 2, 1, 2), pods(2, 1, 1, 1), pods(2, 2, 2, 2)}, []string{"", "", "", ""}},
		"pods are lost":            {deployment, []string{pods(2, 2, 2, 2), pods(2, 1, 1, 1), pods(2, 2, 2, 0), pods(2, 2, 2, 1), pods(2, 2, 2, 2)}, []string{"Degraded", "Down", "Degraded", ""}},
		"a deadline passes":        {deployment, []string{"", conditions(`{type: Progressing, status: "False", reason: ProgressDeadlineExceeded}`)}, []string{"ProgressDeadlineExceeded"}},
		"a quota refuses":          {deployment, []string{"", conditions(`{type: ReplicaFailure, status: "True"}`)}, []string{"FailedCreate"}},
		"a DaemonSet's node goes":  {"DaemonSet.apps", []string{daemons(3, 3), daemons(2, 2), daemons(2, 1)}, []string{"", "Degraded"}},
		"a Job fails":              {"Job.batch", []string{"", conditions(`{type: Failed, status: "True", reason: BackoffLimitExceeded}`)}, []string{"BackoffLimitExceeded"}},
		"a claim is lost":          {"PersistentVolumeClaim", []string{"", "status: {phase: Bound}", "status: {phase: Lost}"}, []string{"", "Lost"}},
		"a custom resource starts": {"Widget.example.com", []string{"", ready("False"), ready("False"), ready("True"), ready("False")}, []string{"", "", "", "NotReady"}},
		"one fails through Unknown": {
			"Widget.example.com", []string{ready("True"), ready("Unknown"), ready("False"), ready("Unknown"), ready("True")}, []string{"", "NotReady", "NotReady", ""},
		},
	} {
		var before rawjson.Object
		var got []string
		was := ""
		for i, state := range c.states {
			json, err := yaml.YAMLToJSON([]byte("{" + state + "}"))
			if err != nil {
				t.Fatal(err)
			}
			after := rawjson.Split(nil, string(json))
			if i > 0 {
				was = TroubleAfter(c.kind, before, after, was)
				got = append(got, was)
			}
			before = after
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
