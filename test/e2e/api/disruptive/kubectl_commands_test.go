package disruptive

import (
	"slices"
	"strings"
)

// kubectlCommand is one line of the differential test. In its texts "@M" is the member's suffix, "PIN," the cluster
// label in a selector, and "SITE" the name of the namespace and of the node.
type kubectlCommand struct {
	args, stdin string
	// before runs first, and its output replaces "BEFORE".
	before string
	// edit is the sed script that stands for the editor.
	edit string
	code int
}

func (c kubectlCommand) reads() bool {
	verb, _, _ := strings.Cut(c.args, " ")
	return slices.Contains([]string{"get", "describe", "logs", "events", "explain", "auth", "wait", "exec"}, verb)
}

const (
	kubectlWebVersion  = "get deploy web@M -o jsonpath={.metadata.resourceVersion}"
	kubectlSoloVersion = "get deploy solo -o jsonpath={.metadata.resourceVersion}"
	kubectlSettings    = "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: settings@M}, data: " // kubectl 1.29 takes a leading brace for JSON
	kubectlAPI         = `apiVersion: apps/v1
kind: Deployment
metadata: {name: api@M, labels: {tier: back}}
spec:
  selector: {matchLabels: {app: api}}
  template:
    metadata: {labels: {app: api}}
    spec: {containers: [{name: app, image: "api:1"}]}
`
)

// kubectlCommands run in order. m2 has objects of the same names as those that Site.plant makes. The Deployment
// solo, and all that the commands create, are in m1 alone.
var kubectlCommands = []kubectlCommand{
	// Reading
	{args: "get deploy web@M"},
	{args: "get deploy solo -o wide"},
	{args: "get deploy web@M -o yaml"},
	{args: "get pod web-0@M -o json"},
	{args: "get pods -l PIN,app -o wide"},
	{args: "get pods --field-selector spec.nodeName=SITE@M -o name"},
	{args: "get rs,svc -l PIN,app=web"},
	{args: "get node SITE@M"},
	{args: "get deploy web@M --subresource=scale -o json"},
	{args: "get pod nope", code: 1},
	{args: "get pod nope@M", code: 1},
	{args: "get pod nope@M --ignore-not-found"},
	{args: "describe deploy web@M"},
	{args: "describe pod web-0@M"},
	{args: "describe svc web@M --show-events=false"}, // kube-apiserver's repair of addresses reports on some Services and not others
	{args: "describe ds agent@M"},
	{args: "events --for deploy/web@M"},
	{args: "explain pod.spec.hostname"},
	{args: "auth can-i delete pod/web-0@M"},
	{args: "wait --for=condition=Ready pod/web-0@M"},
	{args: "rollout status deploy/web@M"},
	{args: "rollout history deploy/web@M"},

	// Connections
	{args: "logs deploy/web@M"},
	{args: "logs web-0@M --previous"},
	{args: "logs -l PIN,app=web --prefix --tail=1"},
	{args: "logs web-0@M -c nope", code: 1},
	{args: "exec deploy/web@M -- printenv MEMBER HOSTNAME"},
	{args: "exec -i svc/web@M -- sh", stdin: "echo out; echo err >&2; exit 3", code: 3},

	// Creating
	{args: "create configmap flags@M --from-literal=mode=fast"},
	{args: "create configmap flags@M", code: 1},
	{args: "create configmap dry@M --dry-run=server -o yaml"},
	{args: "create secret generic keys@M --from-literal=key=value"},
	{args: "create serviceaccount robot@M"},
	{args: "create rolebinding ops@example.com@M --clusterrole=view --user=ops@example.com"},
	{args: "create deployment made@M --image=made:1"},
	{args: "create service clusterip made@M --tcp=80:8080"},
	{args: "create cronjob nightly@M --image=job:1 --schedule=@daily"},
	{args: "create job once@M --from=cronjob/nightly@M"},
	{args: "create pdb web@M --selector=app=none --min-available=1"},
	{args: "run single@M --image=single:1"},
	{args: "expose deploy web@M --name=front@M --port=80"},
	{args: "autoscale deploy web@M --max=3"},
	{args: "create -f -", stdin: kubectlSettings + "{a: b}, extra: 1}", code: 1},

	// Applying
	{args: "apply --dry-run=server -f -", stdin: kubectlAPI},
	{args: "apply -f -", stdin: kubectlAPI},
	{args: "apply -f -", stdin: kubectlAPI},
	{args: "apply view-last-applied deploy/api@M -o json"},
	{args: "diff -f -", stdin: kubectlAPI},
	{args: "diff -f -", stdin: kubectlAPI + "  replicas: 2", code: 1},
	{args: "apply --dry-run=server -f -", stdin: kubectlAPI + "  replicas: 2"},
	{args: "apply -f -", stdin: strings.Replace(kubectlAPI, "@M, labels: {tier: back}", "", 1)},
	{args: "apply --server-side -f -", stdin: kubectlAPI + "  replicas: 1"},
	{args: "apply --server-side --dry-run=server -f -", stdin: kubectlSettings + "{a: b}}"},
	{args: "apply --server-side -f -", stdin: kubectlSettings + "{a: b}}"},
	{args: "apply --server-side --field-manager=other -f -", stdin: kubectlSettings + "{a: c}}", code: 1},
	{args: "apply --server-side --field-manager=other --force-conflicts -f -", stdin: kubectlSettings + "{a: c}}"},

	// Changing
	{args: "edit deploy web@M", edit: "/progressDeadline/s/600/300/"},
	{args: "edit configmap flags", edit: "s/fast/slow/"},
	{args: "edit svc web@M", edit: "s/absent/unchanged/"},
	{args: "replace --dry-run=server -f -", stdin: kubectlSettings + "{d: e}}"},
	{args: "replace -f -", stdin: kubectlSettings + "{d: e}}"},
	{args: "replace --force -f -", stdin: kubectlSettings + "{f: g}}"},
	{args: "replace -f -", before: "get deploy web@M -o yaml", stdin: "BEFORE"},
	{args: "label deploy web@M tier=front"},
	{args: "label deploy web@M tier=back", code: 1},
	{args: "label deploy web@M tier-"},
	{args: "label deploy solo a=b --dry-run=server --resource-version=BEFORE", before: kubectlSoloVersion},
	{args: "label deploy solo a=b --resource-version=BEFORE", before: kubectlSoloVersion},
	{args: "label deploy web@M a=b --resource-version=1", code: 1},
	{args: "label pods -l PIN,app seen=yes"},
	{args: "annotate deploy solo owner=ops@m4.example.com"},
	{args: "annotate deploy solo owner-"},
	{args: `patch deploy web@M -p {"spec":{"minReadySeconds":5}}`},
	{args: `patch deploy web@M --type=merge -p {"spec":{"minReadySeconds":6}} -o yaml`},
	{args: `patch deploy web@M --type=json -p [{"op":"test","path":"/metadata/resourceVersion","value":"BEFORE"},{"op":"remove","path":"/spec/minReadySeconds"}]`, before: kubectlWebVersion},
	{args: `patch deploy web@M --subresource=status --type=merge -p {"status":{"collisionCount":1}}`},
	{args: `patch deploy solo -p {"spec":{"replicas":-1}}`, code: 1},
	{args: "scale deploy web@M --replicas=2"},
	{args: "scale deploy web@M --current-replicas=2 --replicas=3 --dry-run=server"},
	{args: "scale deploy web@M --current-replicas=2 --replicas=3"},
	{args: "scale deploy web@M --current-replicas=2 --replicas=4", code: 1},
	{args: "scale deploy solo --replicas=0 --resource-version=BEFORE", before: kubectlSoloVersion},
	{args: "rollout undo deploy/web@M --dry-run=server"},
	{args: "rollout undo deploy/web@M"},
	{args: "rollout pause deploy/web@M"},
	{args: "rollout resume deploy/web@M"},
	{args: "rollout restart ds/agent@M"},
	{args: "set image deploy/web@M app=web:3"},
	{args: "set env deploy/web@M --from=configmap/flags@M"},
	{args: "set env deploy/solo --from=secret/keys@M"},
	{args: "set resources deploy/solo --limits=cpu=1"},
	{args: "set serviceaccount deploy/web@M robot"},
	{args: "set selector svc front@M app=other"},
	{args: "debug web-0@M --image=shell:1 -c probe --profile=general --copy-to=copy@M"},

	// Nodes
	{args: "taint node SITE@M team=a:NoSchedule"},
	{args: "taint node SITE@M team-"},
	{args: "cordon SITE@M"},
	{args: "uncordon SITE@M"},
	{args: "drain SITE@M --ignore-daemonsets --dry-run=server"},
	{args: "drain SITE@M --ignore-daemonsets"},

	// Deleting
	{args: "delete deploy web@M --dry-run=server"},
	{args: "delete deploy web@M"},
	{args: "delete deploy web@M", code: 1},
	{args: "delete deploy solo"},
	{args: "delete -f -", stdin: kubectlAPI},
	{args: "delete rs -l PIN,app=web"},
	{args: "delete pod agent-0@M"},
	{args: "delete configmaps --all"},
	{args: "delete rolebinding ops@example.com"},
	{args: "wait --for=delete deploy/web@M"},
}
