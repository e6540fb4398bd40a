package check

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/query/snapshot"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// SecurityKinds returns the kinds that Security reads.
func SecurityKinds() []string { return append(slices.Sorted(maps.Keys(snapshot.PodTemplates)), "Pod") }

// breaches are those of one workload, each reason with its first detail.
type breaches struct {
	entry   *cache.Entry
	details map[string]string
}

type workloadID struct {
	snapshot.Owner
	namespace string
}

// Security finds the workloads that break a Pod Security Standard, as a minor version has it. It looks at their
// templates, and at one pod of each revision, for what admission has added.
func Security(ctx context.Context, c *snapshot.Cluster, level api.Level, minor int) ([]Finding, error) {
	evaluator, err := policy.NewEvaluator(policy.DefaultChecks(), nil)
	if err != nil {
		return nil, err
	}
	found, sampled := map[workloadID]*breaches{}, map[string]bool{}
	for _, kind := range SecurityKinds() {
		for _, e := range c.Entries(kind, "") {
			if ctx.Err() != nil {
				return nil, ctx.Err()
			} else if kind == "Pod" && isSampled(e, sampled) {
				continue
			}
			o := snapshot.Open(e)
			id, isOwn := workloadOf(c, o)
			// An old revision, or a past run, starts no more pods.
			if owner := o.Controller().GroupKind(); kind != "Pod" && (owner == "Deployment.apps" || owner == "CronJob.batch" || snapshot.IsRevision(kind) && !isOwn) {
				continue
			}
			var template corev1.PodTemplateSpec
			text := o.JSON
			if kind != "Pod" {
				text = o.Get(snapshot.PodTemplates[kind]).Raw
			}
			if text == "" || utiljson.Unmarshal([]byte(text), &template) != nil {
				continue
			}
			template.Spec.EphemeralContainers = nil // someone is debugging
			for _, result := range evaluator.EvaluatePod(api.LevelVersion{Level: level, Version: api.MajorMinorVersion(1, minor)}, &template.ObjectMeta, &template.Spec) {
				if result.Allowed {
					continue
				} else if found[id] == nil {
					found[id] = &breaches{entry: e, details: map[string]string{}}
				}
				if _, known := found[id].details[result.ForbiddenReason]; !known {
					found[id].details[result.ForbiddenReason] = result.ForbiddenDetail
				}
			}
		}
	}
	var findings []Finding
	for id, b := range found {
		var parts []string
		for _, reason := range slices.Sorted(maps.Keys(b.details)) {
			parts = append(parts, strings.TrimSuffix(reason+" ("+b.details[reason]+")", " ()"))
		}
		findings = append(findings, Finding{searchv1alpha1.Finding{
			APIVersion: id.APIVersion, Kind: id.Kind, Namespace: id.namespace, Name: id.Name, Check: "security/" + string(level), Severity: warning,
			Message: fmt.Sprintf("%.2000s", strings.Join(parts, ", ")), Fix: "Change those fields of its pods, or keep it in a namespace that is meant for privileged workloads.",
		}, b.entry})
	}
	return findings, nil
}

// isSampled reports whether a pod needs no look: it has ended, or another of its revision has had one.
func isSampled(pod *cache.Entry, sampled map[string]bool) bool {
	if phase, _ := pod.Field("status.phase"); phase == "Succeeded" || phase == "Failed" {
		return true
	}
	revision := pod.Labels().Get("pod-template-hash") + pod.Labels().Get("controller-revision-hash") + pod.Labels().Get("batch.kubernetes.io/controller-uid")
	key := strings.Join(slices.Collect(pod.Owners()), ",") + "/" + revision
	seen := sampled[key] && revision != "" && !strings.HasPrefix(key, "/")
	sampled[key] = true
	return seen
}

// workloadOf returns the workload that an object is part of, and whether that is the object itself. A built-in
// workload stands for itself, whatever operator has made it.
func workloadOf(c *snapshot.Cluster, o *snapshot.Object) (_ workloadID, isOwn bool) {
	owner, kind := c.Workload(o), snapshot.KindOf(o.Entry)
	if job := c.Get("Job.batch", o.Namespace(), owner.Name); job != nil && owner.GroupKind() == "Job.batch" && job.Controller().Kind == "CronJob" {
		owner = job.Controller()
	}
	if isOwn = owner.Name == "" || owner.Kind == "Node" || kind != "Pod" && !snapshot.IsRevision(kind); isOwn {
		owner.APIVersion, owner.Kind = o.Source().Kind.ToAPIVersionAndKind()
		owner.Name = o.Name()
	}
	owner.UID = ""
	return workloadID{owner, o.Namespace()}, isOwn
}
