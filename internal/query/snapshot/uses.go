package snapshot

import (
	"slices"

	"github.com/tidwall/gjson"
)

// UsedKinds are the kinds of object that a pod's spec names.
var UsedKinds = []string{"ConfigMap", "Secret", "PersistentVolumeClaim"}

// uses has the places in a pod's spec that name other objects.
var uses = map[string][]string{
	"ConfigMap": append(inContainers("env.#.valueFrom.configMapKeyRef.name", "envFrom.#.configMapRef.name"),
		"volumes.#.configMap.name", "volumes.#.projected.sources.#.configMap.name"),
	"Secret": append(inContainers("env.#.valueFrom.secretKeyRef.name", "envFrom.#.secretRef.name"),
		"volumes.#.secret.secretName", "volumes.#.projected.sources.#.secret.name", "volumes.#.csi.nodePublishSecretRef.name", "imagePullSecrets.#.name"),
	"PersistentVolumeClaim": {"volumes.#.persistentVolumeClaim.claimName"},
}

func inContainers(paths ...string) (all []string) {
	for _, list := range []string{"containers", "initContainers", "ephemeralContainers"} {
		for _, path := range paths {
			all = append(all, list+".#."+path)
		}
	}
	return all
}

// NamesIn returns the names that a pod's spec has for objects of one of UsedKinds: sorted, and each once.
func NamesIn(spec gjson.Result, usedKind string) (names []string) {
	for _, path := range uses[usedKind] {
		for _, name := range spec.Get(path + `|@flatten:{"deep":true}`).Array() {
			if name.Str != "" {
				names = append(names, name.Str)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// PodSpec returns the spec of a pod, or of a workload's template. It does not exist for any other kind.
func PodSpec(kind, json string) gjson.Result {
	if template, isWorkload := PodTemplates[kind]; isWorkload {
		return gjson.Get(json, template+".spec")
	} else if kind == "Pod" {
		return gjson.Get(json, "spec")
	}
	return gjson.Result{}
}

// Uses is NamesIn for a pod or a workload.
func (o *Object) Uses(usedKind string) []string {
	return NamesIn(PodSpec(KindOf(o.Entry), o.JSON), usedKind)
}
