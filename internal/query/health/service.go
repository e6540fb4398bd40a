package health

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/labels"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/query/snapshot"
)

const noEndpoints = "NoEndpoints"

// backends is what stands behind a Service, as far as it can be seen.
type backends struct {
	known           bool
	ready, starting []*cache.Entry
	broken          []*problem
}

func stringMap(object gjson.Result) labels.Set {
	set := labels.Set{}
	for key, value := range object.ForEach {
		set[key.Str] = value.Str
	}
	return set
}

// backendsOf goes by the pods, which also say why they are not ready. The endpoints only follow them.
func (j *judge) backendsOf(service *snapshot.Object) backends {
	selector := labels.ValidatedSetSelector(stringMap(service.Get("spec.selector")))
	b, takesAny := backends{known: j.Knows("Pod", service.Namespace())}, service.Get("spec.publishNotReadyAddresses").Bool()
	for _, pod := range j.Entries("Pod", service.Namespace()) {
		if !selector.Matches(pod.Labels()) {
			continue
		}
		switch state, p := j.pods.stateOf(pod), j.problems[pod]; {
		case state == finished || pod.Deleting():
		case state == ready || takesAny:
			b.ready = append(b.ready, pod)
		case p != nil:
			b.broken = append(b.broken, p)
		default:
			b.starting = append(b.starting, pod)
		}
	}
	for _, standIn := range j.Counted.StandIns[service.Namespace()] {
		if selector.Matches(standIn.Labels()) {
			b.ready = append(b.ready, standIn)
		}
	}
	return b
}

func hasSelector(service *snapshot.Object) bool { return len(service.Get("spec.selector").Map()) > 0 }

func judgeService(j *judge, service *snapshot.Object) (p *problem) {
	switch {
	case service.Get("spec.type").Str == "ExternalName":
		return nil
	case hasSelector(service):
		p = j.judgeSelector(service)
	default:
		p = j.judgeSlices(service)
	}
	if p == nil && service.Get("spec.type").Str == "LoadBalancer" && !service.Get("status.loadBalancer.ingress.0").Exists() &&
		!service.Get("spec.externalIPs.0").Exists() && j.isOlder(service.Created(), grace) {
		p = &problem{severity: warning, reason: "NoAddress", cause: "its load balancer has no address"}
		if event := j.event(service, ""); event != nil {
			p.cause += ": " + event.Get("message").Str
		}
	}
	return p
}

func (j *judge) judgeSelector(service *snapshot.Object) *problem {
	switch b := j.backendsOf(service); {
	case !b.known || len(b.ready) == 0 && len(b.broken) == 0 && len(b.starting) > 0:
		return nil
	case len(b.ready) > 0:
		return missingPort(service, b.ready)
	case len(b.broken) > 0:
		return &problem{since: fromCauses(b.broken).since, reason: noEndpoints, cause: "none of its pods is ready", under: b.broken[0]}
	}
	selector := labels.ValidatedSetSelector(stringMap(service.Get("spec.selector")))
	mayHaveWorkload := false
	for _, workload := range j.templatesIn(service.Namespace()) {
		if !selector.Matches(workload.labels) {
			continue
		}
		if p := j.problems[workload.entry]; p != nil && p.severity == critical && workload.entry.Source().Kind.Group != "batch" {
			return &problem{since: p.since, reason: noEndpoints, cause: "its workload has no pods", under: p}
		}
		mayHaveWorkload = true
	}
	// Operators make Services for roles that no pod may have, such as the replicas of a single database.
	if mayHaveWorkload || service.Controller().Name != "" || !j.Knows("Deployment.apps", service.Namespace()) {
		return nil
	}
	return &problem{severity: warning, reason: noEndpoints, cause: "no pod or workload matches its selector " + selector.String()}
}

// template is a workload, with the labels of the pods that it would make.
type template struct {
	entry  *cache.Entry
	labels labels.Set
}

func (j *judge) templatesIn(namespace string) []template {
	all, known := j.templates[namespace]
	if known {
		return all
	}
	for _, kind := range slices.Sorted(maps.Keys(snapshot.PodTemplates)) {
		for workload := range j.Each(kind, namespace) {
			if workload.Controller().Kind != "Deployment" { // or it may be an old revision
				all = append(all, template{workload.Entry, stringMap(workload.Get(snapshot.PodTemplates[kind] + ".metadata.labels"))})
			}
		}
	}
	j.templates[namespace] = all
	return all
}

// missingPort finds a Service of which no port leads anywhere, because its pods have no port of that name.
func missingPort(service *snapshot.Object, pods []*cache.Entry) *problem {
	targets := service.Get("spec.ports.#.targetPort").Array()
	if len(targets) == 0 || slices.ContainsFunc(targets, func(target gjson.Result) bool { return target.Type != gjson.String }) {
		return nil
	}
	for _, pod := range pods {
		names := snapshot.Open(pod).Get(`[spec.containers.#.ports.#.name,spec.initContainers.#.ports.#.name]|@flatten:{"deep":true}`).Array()
		for _, name := range names {
			if slices.ContainsFunc(targets, func(target gjson.Result) bool { return target.Str == name.Str }) {
				return nil
			}
		}
	}
	return &problem{reason: noEndpoints, cause: fmt.Sprintf("its pods have no port called %q", targets[0].Str)}
}

// judgeSlices is for a Service whose endpoints someone else writes. One that has none may be just a name.
func (j *judge) judgeSlices(service *snapshot.Object) *problem {
	var endpoints []gjson.Result
	for _, e := range j.Entries("EndpointSlice.discovery.k8s.io", service.Namespace()) {
		if e.Labels().Get("kubernetes.io/service-name") == service.Name() {
			endpoints = append(endpoints, snapshot.Open(e).Get("endpoints").Array()...)
		}
	}
	if len(endpoints) == 0 || slices.ContainsFunc(endpoints, func(e gjson.Result) bool { return e.Get("conditions.ready").Type != gjson.False }) {
		return nil
	}
	return &problem{reason: noEndpoints, cause: "none of its endpoints is ready"}
}

// behind returns why a Service cannot answer, or "", and the problem that this follows from, if there is one.
func (j *judge) behind(reference gjson.Result) (why string, under *problem, isStarting bool) {
	namespace, name := reference.Get("namespace").Str, reference.Get("name").Str
	service := j.Get("Service", namespace, name)
	if service == nil && name != "" && j.Knows("Service", namespace) {
		return fmt.Sprintf("its Service %s/%s does not exist", namespace, name), nil, false
	} else if service == nil {
		return "", nil, false
	}
	why = fmt.Sprintf("its Service %s/%s has no ready endpoints", namespace, name)
	if p := j.problems[service.Entry]; p != nil && p.reason == noEndpoints {
		return why, p, false
	}
	if b := j.backendsOf(service); hasSelector(service) && b.known && len(b.ready) == 0 {
		return why, nil, len(b.starting) > 0
	}
	return "", nil, false
}

func judgeAPIService(j *judge, api *snapshot.Object) *problem {
	available := api.Condition("Available")
	if !available.Is("False") {
		return nil
	}
	_, under, isStarting := j.behind(api.Get("spec.service"))
	if isStarting && !j.isOlder(api.Created(), grace) {
		return nil
	}
	return &problem{since: available.Since(), reason: cmp.Or(available.Reason(), "Unavailable"), cause: available.Message(), under: under}
}

func judgeWebhooks(j *judge, configuration *snapshot.Object) (worst *problem) {
	for _, hook := range configuration.Get("webhooks").Array() {
		why, under, isStarting := j.behind(hook.Get("clientConfig.service"))
		if why == "" || isStarting || len(hook.Get("rules").Array()) == 0 {
			continue
		}
		p := &problem{reason: "NoBackend", cause: "webhook " + hook.Get("name").Str + ": " + why, under: under}
		if under != nil {
			p.since = under.since
		}
		if hook.Get("failurePolicy").Str != "Ignore" {
			return p
		}
		p.severity, worst = warning, cmp.Or(worst, p)
	}
	return worst
}

// webhookProblem returns the problem of the configuration that has a webhook, or nil.
func (j *judge) webhookProblem(name string) *problem {
	for _, e := range slices.Concat(j.Entries(mutatingWebhooks, ""), j.Entries(validatingWebhooks, "")) {
		if p := j.problems[e]; p != nil && slices.ContainsFunc(snapshot.Open(e).Get("webhooks.#.name").Array(), func(n gjson.Result) bool { return n.Str == name }) {
			return p
		}
	}
	return nil
}
