package health

import (
	"testing"

	"sigs.k8s.io/yaml"
)

func TestAnObjectHasRolledOutOnlyWhenItsLatestSpecHas(t *testing.T) {
	const three = `metadata: {generation: 2}, spec: {replicas: 3}, `
	for _, c := range []struct {
		kind, object string
		want         Rollout
	}{
		{"Deployment.apps", three + `status: {observedGeneration: 1, replicas: 3, updatedReplicas: 3, availableReplicas: 3}`, Rollout{Pending: "its controller has not seen the change"}},
		{"Deployment.apps", three + `status: {observedGeneration: 2, replicas: 4, updatedReplicas: 1, availableReplicas: 3}`, Rollout{Pending: "1 of 3 pods are updated"}},
		{"Deployment.apps", three + `status: {observedGeneration: 2, replicas: 4, updatedReplicas: 3, availableReplicas: 3}`, Rollout{Pending: "old pods are still to go: it has 4, and wants 3"}},
		{"Deployment.apps", three + `status: {observedGeneration: 2, replicas: 3, updatedReplicas: 3, availableReplicas: 2}`, Rollout{Pending: "2 of 3 pods are available"}},
		{"Deployment.apps", three + `status: {observedGeneration: 2, replicas: 3, updatedReplicas: 3, availableReplicas: 3}`, Rollout{}},
		{"Deployment.apps", `spec: {replicas: 1, paused: true}, status: {replicas: 1, availableReplicas: 1}`, Rollout{"it is paused, so it does not roll out", true}},
		{"StatefulSet.apps", `spec: {replicas: 3, updateStrategy: {rollingUpdate: {partition: 2}}}, status: {replicas: 3, updatedReplicas: 1, availableReplicas: 3}`, Rollout{}},
		{
			"DaemonSet.apps", `spec: {updateStrategy: {type: OnDelete}}, status: {desiredNumberScheduled: 2, currentNumberScheduled: 2, numberAvailable: 2}`,
			Rollout{Pending: "0 of 2 pods are updated, and its strategy OnDelete waits for you to delete the others"},
		},
		{"Job.batch", `status: {active: 1}`, Rollout{Pending: "it is not complete"}},
		{"Job.batch", `status: {conditions: [{type: Failed, status: "True", message: too many}]}`, Rollout{"it has failed: too many", true}},
		{"Pod", `status: {phase: Succeeded}`, Rollout{}},
		{"ConfigMap", `metadata: {generation: 2}`, Rollout{}},
		{"Widget.example.com", `metadata: {generation: 2}, status: {conditions: [{type: Ready, status: "True", observedGeneration: 1}]}`, Rollout{Pending: "its controller has not seen the change"}},
		{"Widget.example.com", `status: {conditions: [{type: Ready, status: "False", reason: Creating}]}`, Rollout{Pending: "it is not ready: Creating"}},
		{"Widget.example.com", `status: {conditions: [{type: Ready, status: "False", reason: Hibernated}]}`, Rollout{}},
	} {
		json, err := yaml.YAMLToJSON([]byte("{" + c.object + "}"))
		if got := RolloutOf(c.kind, string(json)); err != nil || got != c.want {
			t.Errorf("%s {%s}: got %+v, %v; want %+v", c.kind, c.object, got, err, c.want)
		}
	}
}
