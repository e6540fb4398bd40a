package sample

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"fleetlens.io/fleetlens/test/harness"
)

// site is what one member runs.
type site struct {
	env, region string
	nodes       int
	apps        []app
	// databases is YAML for objects of the Database CRD. A member with none lacks the CRD too.
	databases string
}

// The members differ as real ones do: m2 is a release behind on web and crashes on checkout, and m3 is ahead.
var sites = [...]site{
	{
		env: "prod", region: "eu-west", nodes: 3,
		apps: []app{
			{namespace: "default", name: "web", version: "2.4.1", replicas: 3},
			{namespace: "default", name: "checkout", version: "1.9.0", replicas: 2},
			{namespace: "data", name: "reports", version: "0.7.2", replicas: 2, fault: unschedulable, broken: 1},
			{namespace: "kube-system", name: "coredns", version: "1.12.1", replicas: 2},
		},
		databases: database("orders", "postgres", "17.2", 3, "Ready") + database("sessions", "valkey", "8.1", 2, "Ready"),
	},
	{
		env: "prod", region: "us-east", nodes: 3,
		apps: []app{
			{namespace: "default", name: "web", version: "2.3.8", replicas: 4},
			{namespace: "default", name: "checkout", version: "1.9.0", replicas: 2, fault: crashLoop, broken: 2},
			{namespace: "kube-system", name: "coredns", version: "1.11.3", replicas: 2},
		},
		databases: database("orders", "postgres", "16.6", 3, "Degraded"),
	},
	{
		env: "staging", region: "eu-north", nodes: 2,
		apps: []app{
			{namespace: "default", name: "web", version: "2.5.0-rc.1", replicas: 1},
			{namespace: "default", name: "checkout", version: "1.10.0", replicas: 1},
			{namespace: "default", name: "recommender", version: "0.1.O", replicas: 1, fault: imagePull, broken: 1},
			{namespace: "kube-system", name: "coredns", version: "1.12.1", replicas: 1},
		},
	},
}

// addNodes makes the site's nodes, each after an edit, and returns their names.
func (s site) addNodes(ctx context.Context, member *harness.Member, edit func(i int, node *corev1.Node)) ([]string, error) {
	var names []string
	for i := range s.nodes {
		node, err := member.AddNode(ctx, fmt.Sprintf("%s-%d", s.region, i+1), func(node *corev1.Node) {
			node.Labels[corev1.LabelTopologyRegion] = s.region
			node.Labels[corev1.LabelTopologyZone] = fmt.Sprintf("%s-%c", s.region, 'a'+i)
			node.Labels["node-role.kubernetes.io/worker"] = ""
			edit(i, node)
		})
		if err != nil {
			return nil, err
		}
		names = append(names, node.Name)
	}
	return names, nil
}

func (s site) addDatabases(ctx context.Context, member *harness.Member) error {
	if s.databases == "" {
		return nil
	}
	if err := member.Apply(ctx, databaseCRD); err != nil {
		return err
	}
	if err := member.WaitForCRDs(ctx); err != nil {
		return err
	}
	return member.Apply(ctx, s.databases)
}
