package change

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"fleetlens.io/fleetlens/internal/object/rawjson"
	"fleetlens.io/fleetlens/internal/query/drift"
)

// A manager's name starts with one of these, in any letter case. One that is neither counts as a deployer, except on an
// object that a controller owns.
var (
	deployers = []string{
		"kubectl", "oc", "helm", "k9s", "fleetlens", "argocd", "kustomize-controller", "flux", "terraform", "pulumi", "kapp", "headlamp", "mozilla", "node-fetch",
	}
	controllers = []string{
		"kube-controller-manager", "kube-scheduler", "kube-apiserver", "kubelet", "k3s", "rke2", "cloud-controller-manager", "cloud-node-manager",
		"aws-cloud-controller-manager", "cluster-autoscaler", "karpenter", "keda", "node-problem-detector", "calico", "cilium", "flanneld", "multus",
		"cainjector", "cert-manager", "csi-", "external-provisioner", "openshift-controller-manager",
	}
)

func isDeployer(manager string) bool { return startsWithAny(manager, deployers) }

// IsController reports whether a field manager is known to only ever answer other changes.
func IsController(manager string) bool { return startsWithAny(manager, controllers) }

func startsWithAny(manager string, names []string) bool {
	manager = strings.ToLower(manager)
	return slices.ContainsFunc(names, func(name string) bool {
		return strings.HasPrefix(manager, name) && (name != "oc" || manager == name)
	})
}

// creatorOf returns the manager of the oldest entry that is not of a subresource.
func creatorOf(object rawjson.Object) (manager string) {
	var oldest string
	for _, entry := range object.Get("metadata.managedFields").ForEach {
		if at := entry.Get("time").Str; !entry.Get("subresource").Exists() && (manager == "" || at != "" && at < oldest) {
			manager, oldest = entry.Get("manager").Str, at
		}
	}
	return manager
}

// managerOf returns who changed a field: its owner now. A field that was removed has none, and then it is the one
// manager, if there is just one, who has written since.
func managerOf(before, after rawjson.Object, f Field) string {
	var owners, writers []string
	earlier := before.Get("metadata.managedFields").Array()
	for _, entry := range after.Get("metadata.managedFields").ForEach {
		manager, at, subresource := entry.Get("manager").Str, entry.Get("time").Str, entry.Get("subresource").Str
		if f.After != "" && Owns(entry.Get("fieldsV1"), f.Path) {
			owners = append(owners, manager)
		}
		if (subresource == "status") == (f.Path[0] == "status") && !slices.ContainsFunc(earlier, func(old gjson.Result) bool {
			return old.Get("manager").Str == manager && old.Get("time").Str == at && old.Get("subresource").Str == subresource
		}) {
			writers = append(writers, manager)
		}
	}
	if len(owners) > 1 {
		owners = slices.DeleteFunc(owners, func(manager string) bool { return !slices.Contains(writers, manager) })
	}
	if len(owners) == 0 {
		owners = writers
	}
	if owners = slices.Compact(owners); len(owners) != 1 {
		return ""
	}
	return owners[0]
}

// Owns reports whether a set of managed fields has a path, or a value that holds it and is managed as a whole.
func Owns(set gjson.Result, path drift.Path) bool {
	for i, name := range path {
		key, value, isItem := strings.Cut(name, "=")
		var below gjson.Result
		for step, child := range set.ForEach {
			if item, isKeyed := strings.CutPrefix(step.Str, "k:"); step.Str == "f:"+name || isItem && isKeyed && gjson.Get(item, key).String() == value {
				below = child
				break
			}
		}
		if !below.Exists() {
			return i > 0 && set.Raw == "{}"
		}
		set = below
	}
	return true
}
