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

// creatorOf returns the manager that owns most of an object. The oldest entry will not do, since the creator's is
// renewed by its next write.
func creatorOf(object rawjson.Object) (manager string) {
	most := -1
	for _, entry := range object.Get("metadata.managedFields").ForEach {
		if size := len(entry.Get("fieldsV1").Raw); size > most && !entry.Get("subresource").Exists() {
			manager, most = entry.Get("manager").Str, size
		}
	}
	return strings.Clone(manager)
}

// managerOf returns who changed a field: the one of its owners who has written since. A field that was removed, or set
// by admission, has no such owner, and then it is the one manager, if there is just one, who has written since.
func managerOf(before, after opened, f Field) string {
	var owners, writers, writingOwners []string
	for _, entry := range after.managed {
		manager, at, subresource := entry.get("manager").Str, entry.get("time").Str, entry.get("subresource").Str
		isOwner := f.After != "" && Owns(entry.get("fieldsV1"), f.Path)
		hasWritten := !slices.ContainsFunc(before.managed, func(old managedEntry) bool {
			return old.get("manager").Str == manager && old.get("time").Str == at && old.get("subresource").Str == subresource
		})
		switch {
		case isOwner && (hasWritten || at == "" && subresource == "scale"): // scaling leaves no time
			writingOwners = append(writingOwners, manager)
		case isOwner: // it may have written twice in one second
			owners = append(owners, manager)
		case hasWritten && (subresource == "status") == (f.Path[0] == "status"):
			writers = append(writers, manager)
		}
	}
	for _, managers := range [][]string{writingOwners, writers, owners} {
		if managers = slices.Compact(managers); len(managers) == 1 {
			return strings.Clone(managers[0])
		} else if len(managers) > 1 {
			break
		}
	}
	return ""
}

// isControllers reports whether a field of an object is owned by controllers alone.
func isControllers(object opened, f Field) (is bool) {
	for _, entry := range object.managed {
		if Owns(entry.get("fieldsV1"), f.Path) {
			if is = IsController(entry.get("manager").Str); !is {
				break
			}
		}
	}
	return is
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
