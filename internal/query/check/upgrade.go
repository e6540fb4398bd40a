package check

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/tidwall/gjson"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/version"

	"fleetlens.io/fleetlens/internal/query/helm"
	"fleetlens.io/fleetlens/internal/query/snapshot"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

const (
	// KnownMinor is the newest Kubernetes whose removals are all known: that of k8s.io/api.
	KnownMinor = 37
	// maxKubeletSkew is how many minor versions a kubelet may be behind its API server.
	maxKubeletSkew = 3
	budgets        = "PodDisruptionBudget.policy"
)

// Upgrade is a move of one cluster between minor versions of Kubernetes 1.
type Upgrade struct{ From, To int }

// Reads reports whether the checks read a kind.
func (u Upgrade) Reads(kind schema.GroupKind) bool {
	return kind.String() == "Node" || kind.String() == "Pod" || kind.String() == budgets || HasRemovedVersion(kind, u.To)
}

// Objects checks a cluster's objects.
func (u Upgrade) Objects(c *snapshot.Cluster) (findings []Finding) {
	if u.To > u.From+1 {
		findings = append(findings, Finding{Finding: searchv1alpha1.Finding{
			Kind: "Cluster", Name: c.Name, Check: "upgrade/path", Severity: info,
			Message: fmt.Sprintf("from 1.%d to 1.%d are %d upgrades", u.From, u.To, u.To-u.From), Fix: "Upgrade the control plane one minor version at a time.",
		}})
	}
	for _, kind := range c.Kinds() {
		if HasRemovedVersion(schema.ParseGroupKind(kind), u.To) {
			for _, e := range c.Entries(kind, "") {
				findings = append(findings, u.writers(&snapshot.Object{Entry: e, JSON: `{"metadata":` + string(e.AppendMetadata(nil, 0)) + "}"})...)
			}
		}
	}
	for node := range c.Each("Node", "") {
		text := node.Get("status.nodeInfo.kubeletVersion").Str
		if kubelet, err := version.ParseGeneric(text); err == nil && int(kubelet.Minor()) < u.To-maxKubeletSkew {
			findings = append(findings, about(node.Entry, "upgrade/kubelet-skew", critical,
				fmt.Sprintf("its kubelet is %s, and 1.%d needs at least 1.%d", text, u.To, u.To-maxKubeletSkew), "Upgrade or replace the node before the control plane."))
		}
	}
	return append(findings, blockingBudgets(c)...)
}

// removed describes a version of a kind that the upgrade cannot take along, or returns "". One that is gone already is
// only a warning: whoever used it may have moved on, and breaks no worse afterwards.
func (u Upgrade) removed(kind schema.GroupVersionKind) (what, advice string, _ searchv1alpha1.Severity) {
	r, dated := removals()[kind]
	if !dated || r.minor > u.To {
		return "", "", ""
	}
	advice = "Use " + r.successor
	if r.successor == "" {
		advice = "Do without it"
	}
	if r.minor <= u.From {
		return fmt.Sprintf("%s %s, which was removed in 1.%d", kind.GroupVersion(), kind.Kind, r.minor), advice, warning
	}
	return fmt.Sprintf("%s %s, which is removed in 1.%d", kind.GroupVersion(), kind.Kind, r.minor), advice, critical
}

// controlPlane starts the names of the managers that an upgrade replaces.
var controlPlane = []string{"api-priority-and-fairness-config-", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "k3s", "clusterrole-aggregation-controller"}

// writers finds those who last wrote an object through a version that is removed.
func (u Upgrade) writers(o *snapshot.Object) (findings []Finding) {
	managers, versions := map[string][]string{}, []string{}
	add := func(apiVersion, manager string) {
		if !slices.Contains(managers[apiVersion], manager) && !slices.ContainsFunc(controlPlane, func(own string) bool { return strings.HasPrefix(manager, own) }) {
			managers[apiVersion], versions = append(managers[apiVersion], manager), append(versions, apiVersion)
		}
	}
	entries := o.Get("metadata.managedFields").Array()
	// Each version has an entry of its own, which stays after its manager has moved on to another.
	latest := map[string]string{}
	for _, entry := range entries {
		latest[entry.Get("manager").Str] = max(latest[entry.Get("manager").Str], entry.Get("time").Str)
	}
	for _, entry := range entries {
		if entry.Get("time").Str == latest[entry.Get("manager").Str] {
			add(entry.Get("apiVersion").Str, entry.Get("manager").Str)
		}
	}
	if applied := gjson.Get(o.Get("metadata.annotations").Map()[corev1.LastAppliedConfigAnnotation].Str, "apiVersion").Str; len(managers[applied]) == 0 {
		add(applied, "kubectl apply")
	}
	slices.Sort(versions)
	for _, apiVersion := range slices.Compact(versions) {
		if what, advice, severity := u.removed(schema.FromAPIVersionAndKind(apiVersion, o.Source().Kind.Kind)); what != "" {
			findings = append(findings, about(o.Entry, "upgrade/removed-api", severity,
				strings.Join(managers[apiVersion], ", ")+" last wrote it as "+what, advice+" in its manifest or controller, and apply it again."))
		}
	}
	return findings
}

// Release checks the manifest of a Helm release, which Helm must be able to read to upgrade it.
func (u Upgrade) Release(r helm.Revision) (findings []Finding) {
	for _, kind := range r.Kinds {
		if what, advice, severity := u.removed(kind); what != "" {
			findings = append(findings, Finding{Finding: searchv1alpha1.Finding{
				Kind: "HelmRelease", Namespace: r.Namespace, Name: r.Name, Check: "upgrade/removed-api", Severity: severity,
				Message: fmt.Sprintf("revision %d has %s", r.Revision, what), Fix: advice + " in the chart, and upgrade the release first. If it is too late for that, use helm mapkubeapis.",
			}})
		}
	}
	return findings
}

// Requests checks an API server's metrics for the deprecated APIs that it has been asked for since it started.
func (u Upgrade) Requests(metrics io.Reader) (findings []Finding, _ error) {
	const name = "apiserver_requested_deprecated_apis"
	var wanted strings.Builder
	lines := bufio.NewScanner(metrics)
	for lines.Scan() {
		if strings.HasPrefix(lines.Text(), name+"{") {
			wanted.WriteString(lines.Text() + "\n")
		}
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(wanted.String()))
	if err := cmp.Or(lines.Err(), err); err != nil {
		return nil, err
	}
	for _, metric := range families[name].GetMetric() {
		label := map[string]string{}
		for _, pair := range metric.GetLabel() {
			label[pair.GetName()] = pair.GetValue()
		}
		removedIn, err := version.ParseGeneric(label["removed_release"])
		if err != nil || removedIn.Major() > 1 || int(removedIn.Minor()) > u.To {
			continue
		}
		apiVersion := schema.GroupVersion{Group: label["group"], Version: label["version"]}.String()
		findings = append(findings, Finding{Finding: searchv1alpha1.Finding{
			APIVersion: apiVersion, Kind: "API", Name: strings.Trim(label["resource"]+"/"+label["subresource"], "/"), Check: "upgrade/requested-api", Severity: critical,
			Message: fmt.Sprintf("a client has asked for it in %s, which is removed in %s", apiVersion, label["removed_release"]),
			Fix:     "Find the client in the audit log, by the annotation k8s.io/deprecated, and upgrade it.",
		}})
	}
	return findings, nil
}
