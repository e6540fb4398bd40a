package health

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"fleetlens.io/fleetlens/internal/query/snapshot"
)

// Kind is one entry of the catalogue.
type Kind struct {
	// Kind is spelled as in package snapshot.
	Kind string
	// Broken and Fine are for the manual: when an object is a problem, and when one that may look so is not.
	Broken, Fine string
	// Aid is set for a kind that only helps to explain others, so that an answer is whole without it.
	Aid bool

	prepare func(context.Context, *judge)
	judge   func(*judge, *snapshot.Object) *problem
}

// Catalogue returns the built-in kinds that are read, each after those whose problems it depends on.
func Catalogue() []Kind {
	const podsBroken, scaledDown = "some of its pods are problems (critical if none is ready), or it cannot create them", "scaled to zero; pods that are starting"
	return []Kind{
		{Kind: "Event", Aid: true},
		{Kind: "StorageClass.storage.k8s.io", Aid: true},
		{Kind: "EndpointSlice.discovery.k8s.io", Aid: true},
		{
			Kind: "Node", judge: judgeNode,
			Broken: "not Ready, or without a network; a warning for pressure, a read-only file system or a kernel deadlock",
			Fine:   "cordoned; joining, or being removed by an autoscaler",
		},
		{Kind: "Namespace", judge: func(*judge, *snapshot.Object) *problem { return nil }, Broken: "only when stuck in deletion, with what remains in it"},
		{Kind: "PersistentVolume", judge: judgeVolume, Broken: "Failed (a warning)", Fine: "Released"},
		{
			Kind: "PersistentVolumeClaim", judge: judgeClaim,
			Broken: "Pending with a failure, with a class that does not exist, or for long; Lost; a warning if a resize has failed",
			Fine:   "waiting for its first consumer",
		},
		{
			Kind: "Pod", prepare: judgePods,
			Broken: "unschedulable; an image, Secret, ConfigMap or volume fails; crashing; no longer ready, or not ready for long; on a node that is not Ready. " +
				"A warning if it has failed and nothing replaces it, or if it keeps restarting",
			Fine: "starting; gated; waiting for a new node; failed and replaced; restarted in the past; a debug pod or container",
		},
		{
			Kind: "Deployment.apps", judge: judgeWorkload,
			Broken: podsBroken + "; its rollout has passed its deadline", Fine: scaledDown + "; a paused rollout",
		},
		{Kind: "StatefulSet.apps", judge: judgeWorkload, Broken: podsBroken, Fine: scaledDown},
		{Kind: "DaemonSet.apps", judge: judgeWorkload, Broken: podsBroken, Fine: "it selects no node"},
		{Kind: "ReplicaSet.apps", judge: judgeWorkload, Broken: "the same, unless a Deployment owns it", Fine: scaledDown},
		{Kind: "ReplicationController", judge: judgeWorkload, Broken: podsBroken, Fine: scaledDown},
		{
			Kind: "Job.batch", prepare: collectRuns, judge: judgeJob,
			Broken: "Failed; its pods cannot start or be created; a warning while it waits to retry",
			Fine:   "complete after failed pods; suspended; a later run of its CronJob has passed",
		},
		{Kind: "CronJob.batch", judge: judgeCronJob, Broken: "one of its Jobs is a problem; it cannot start a Job", Fine: "suspended; its last run passed"},
		{
			Kind: "Service", judge: judgeService,
			Broken: "no ready endpoints: its pods are problems, lack its named port, or nothing matches its selector. A warning for a load balancer without an address",
			Fine:   "ExternalName; its workload is starting, scaled to zero or a Job; an operator's Service that selects nothing",
		},
		{
			Kind: "HorizontalPodAutoscaler.autoscaling", judge: judgeAutoscaler,
			Broken: "a warning if it cannot scale, cannot get its metrics, or wants more than its maximum", Fine: "its target is scaled to zero; new pods have no metrics yet",
		},
		{
			Kind: "ResourceQuota", prepare: func(_ context.Context, j *judge) { j.noteBlockingQuotas() }, judge: judgeQuota,
			Broken: "it keeps a workload from creating pods; a warning if its pods, CPU or memory are used up", Fine: "a limit of zero; a full count of other objects",
		},
		{Kind: "APIService.apiregistration.k8s.io", judge: judgeAPIService, Broken: "not Available", Fine: "new, with pods that are starting"},
		{
			Kind: mutatingWebhooks, judge: judgeWebhooks,
			Broken: "a webhook's Service is missing or has no ready endpoints; a warning if its failures are ignored", Fine: "a webhook with a URL; its pods are starting",
		},
		{Kind: validatingWebhooks, judge: judgeWebhooks, Broken: "the same", Fine: "the same"},
	}
}

const (
	mutatingWebhooks   = "MutatingWebhookConfiguration.admissionregistration.k8s.io"
	validatingWebhooks = "ValidatingWebhookConfiguration.admissionregistration.k8s.io"
)

// bulky are custom resources, and whole groups, that are many or large and have no health of their own.
var bulky = []string{
	"aquasecurity.github.io", "openreports.io", "reports.kyverno.io", "spdx.softwarecomposition.kubescape.io", "wgpolicyk8s.io",
	"CiliumEndpoint.cilium.io", "CiliumIdentity.cilium.io", "oauth.openshift.io", "image.openshift.io", "user.openshift.io", "project.openshift.io",
}

func isCustom(kind string) bool {
	group := schema.ParseGroupKind(kind).Group
	return !scheme.Scheme.IsGroupRegistered(group) && group != "apiextensions.k8s.io" && group != "apiregistration.k8s.io"
}

// JudgesByConditions reports whether a kind is a custom resource that is worth reading.
func JudgesByConditions(kind schema.GroupKind) bool {
	return isCustom(kind.String()) && !slices.Contains(bulky, kind.Group) && !slices.Contains(bulky, kind.String())
}

// Manual returns the catalogue as a Markdown table.
func Manual() string {
	var text strings.Builder
	row := func(cells ...string) { text.WriteString("| " + strings.Join(cells, " | ") + " |\n") }
	text.WriteString("| kind | is a problem when | is none when |\n|---|---|---|\n")
	for _, kind := range Catalogue() {
		if !kind.Aid {
			row(schema.ParseGroupKind(kind.Kind).Kind, kind.Broken, kind.Fine)
		}
	}
	row("any custom resource", customBroken, customFine)
	row("any of these", "stuck in deletion (a warning), with the finalizers that it waits for", "within its grace period")
	text.WriteString("\nThese custom resources and groups are not read, since they are many and have no health of their own: `" + strings.Join(bulky, "`, `") + "`.\n")
	return text.String()
}
