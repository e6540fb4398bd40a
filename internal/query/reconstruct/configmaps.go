package reconstruct

import (
	"slices"

	"github.com/tidwall/gjson"

	"fleetlens.io/fleetlens/internal/query/snapshot"
)

// ConfigMapsOf returns the names of the ConfigMaps that a pod, or a workload's template, uses: in order, and each once.
func ConfigMapsOf(workload *snapshot.Object) (names []string) {
	spec := workload.Get("spec")
	if kind := snapshot.KindOf(workload.Entry); kind != "Pod" {
		template, isWorkload := snapshot.PodTemplates[kind]
		if !isWorkload {
			return nil
		}
		spec = workload.Get(template + ".spec")
	}
	var add func(gjson.Result)
	add = func(found gjson.Result) {
		if found.IsArray() {
			for _, item := range found.ForEach {
				add(item)
			}
		} else if found.Str != "" {
			names = append(names, found.Str)
		}
	}
	add(spec.Get("volumes.#.configMap.name"))
	add(spec.Get("volumes.#.projected.sources.#.configMap.name"))
	for _, containers := range []string{"containers", "initContainers", "ephemeralContainers"} {
		add(spec.Get(containers + ".#.envFrom.#.configMapRef.name"))
		add(spec.Get(containers + ".#.env.#.valueFrom.configMapKeyRef.name"))
	}
	slices.Sort(names)
	return slices.Compact(names)
}
