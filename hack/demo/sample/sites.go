package sample

// site is what one member runs.
type site struct {
	env, region string
	nodes       int
	apps        []app
	// databases is YAML for objects of the Database CRD. A member with none lacks the CRD too.
	databases string
}

// app is a Deployment with its ReplicaSet, pods and Service.
type app struct {
	namespace, name, version string
	replicas                 int32
	// fault is what is wrong with the first broken pods.
	fault  fault
	broken int32
	// settings go in a ConfigMap of the app's name, which its pods mount.
	settings map[string]string
	// isWorker is set for an app that has no Service.
	isWorker bool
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
