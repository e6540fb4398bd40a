package workload

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// templateCount gives each app of a member with 5,000 pods a template of its own. Further apps reuse them.
const templateCount = 500

// template is what the pods of an app have in common.
type template struct {
	report report
	facts  Facts
	// steps returns the reports after the first step, the second and so on, up to where they repeat.
	steps func() []report
}

var appNames = sync.OnceValue(func() (names []string) {
	d := newDice(0, saltName)
	for range templateCount {
		names = append(names, d.pick(subjects)+"-"+d.pick(roles))
	}
	return names
})

var (
	templates         = sync.OnceValue(func() []*template { return newTemplates(false) })
	distinctTemplates = sync.OnceValue(func() []*template { return newTemplates(true) })
)

func newTemplates(distinct bool) []*template {
	all := make([]*template, templateCount)
	for i := range all {
		all[i] = newDice(i, saltTemplate).template(appNames()[i], distinct)
	}
	return all
}

// A typed time cannot hold a blank, so after encodes as a stand-in that afterPattern finds.
var afterPattern = regexp.MustCompile(`1970-01-01T00:00:(\d\d)Z`)

func after(seconds int) metav1.Time { return metav1.NewTime(time.Unix(int64(seconds), 0)) }

const (
	subjects = "billing cart catalog checkout email fraud geo identity inventory ledger media orders payments pricing " +
		"profile quota ranking reviews search session shipping tax telemetry voucher"
	roles    = "api worker gateway indexer consumer scheduler frontend cache exporter sync"
	settings = "URL HOST TIMEOUT POOL_SIZE TOPIC BUCKET REGION TOKEN RETRIES MODE"
)

// dice makes a template's choices.
type dice struct {
	*rand.Rand
	source *rand.PCG
}

func newDice(index, salt int) dice {
	source := seeded(0, index, salt)
	return dice{rand.New(&source), &source}
}

func (d dice) pick(words string) string {
	list := strings.Fields(words)
	return list[d.IntN(len(list))]
}

func (d dice) hex(n int) string { return string(appendRandom(nil, d.source, hexDigits, n)) }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func (d dice) template(name string, distinct bool) *template {
	pod := &corev1.Pod{ObjectMeta: d.metadata(), Spec: d.spec(name)}
	if distinct {
		makeDistinct(pod)
	}
	controller := managedBy("kube-controller-manager", "", after(0), map[string]any{"metadata": pod.ObjectMeta, "spec": pod.Spec})

	pod.Name, pod.Namespace, pod.UID = "~name~", "~namespace~", "~uid~"
	pod.ResourceVersion, pod.Generation, pod.CreationTimestamp = "~change:1~", 1, after(0)
	admit(&pod.Spec)
	pod.Status = d.status(&pod.Spec)
	pod.ManagedFields = []metav1.ManagedFieldsEntry{controller, managedBy("kubelet", "status", after(20), map[string]any{"status": pod.Status})}

	restarts := "0"
	if count := pod.Status.ContainerStatuses[0].RestartCount; count > 0 {
		restarts = fmt.Sprintf("%d (30d ago)", count)
	}
	return &template{
		facts:  factsOf(pod),
		report: newReport(pod, string(marshal(pod)), distinct, len(pod.Spec.Containers), "Running", restarts),
		steps: sync.OnceValue(func() (reports []report) {
			for step := 1; step <= crashed+stepsPerCycle; step++ {
				reports = append(reports, reportAfter(pod, step, distinct))
			}
			return reports
		}),
	}
}

// newReport makes the forms of a pod, from its JSON and the cells that can change.
func newReport(pod *corev1.Pod, object string, distinct bool, readyCount int, status, restarts string) report {
	object = afterPattern.ReplaceAllString(object, "~time:$1~")
	if distinct {
		object = withMemoryBlank(object, pod)
	}
	ready := fmt.Sprintf("%d/%d", readyCount, len(pod.Spec.Containers))
	return report{
		object: parseForm(object),
		cells:  parseForm(string(marshal([]string{"~name~", ready, status, restarts, "30d", "~podIP~", "~node~", "<none>", "<none>"}))),
	}
}

func (d dice) metadata() metav1.ObjectMeta {
	meta := metav1.ObjectMeta{
		GenerateName: "~owner~-",
		Labels:       map[string]string{AppLabel: "~app~", "pod-template-hash": "~revision~"},
		Annotations:  map[string]string{ChangeAnnotation: "~change~"},
		OwnerReferences: []metav1.OwnerReference{{
			APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "~owner~", UID: "~ownerUID~", Controller: new(true), BlockOwnerDeletion: new(true),
		}},
	}
	for range d.IntN(4) {
		meta.Labels[d.pick("app.kubernetes.io/part-of app.kubernetes.io/component team tier cost-center")] = d.pick(subjects)
	}
	if d.oneIn(3) {
		meta.Annotations["checksum/config"] = d.hex(64)
	}
	if d.oneIn(4) {
		meta.Annotations["prometheus.io/port"] = fmt.Sprint(9000 + d.IntN(500))
	}
	return meta
}

func (d dice) spec(name string) corev1.PodSpec {
	spec := corev1.PodSpec{
		Containers:    []corev1.Container{d.container(name)},
		RestartPolicy: corev1.RestartPolicyAlways, DNSPolicy: corev1.DNSClusterFirst, SchedulerName: corev1.DefaultSchedulerName,
		TerminationGracePeriodSeconds: new(int64(30 * (1 + d.IntN(4)))), EnableServiceLinks: new(true),
		SecurityContext: &corev1.PodSecurityContext{},
	}
	if d.oneIn(10) {
		spec.Containers = append(spec.Containers, d.container(d.pick("proxy log-shipper metrics config-reloader")))
	}
	if d.oneIn(4) {
		spec.SecurityContext = &corev1.PodSecurityContext{RunAsUser: new(int64(1000 + d.IntN(9000))), RunAsNonRoot: new(true)}
	}
	if d.oneIn(4) {
		spec.NodeSelector = map[string]string{"kubernetes.io/arch": d.pick("amd64 arm64")}
	}
	for i := range d.IntN(3) * d.IntN(2) {
		volume := corev1.Volume{Name: fmt.Sprint(d.pick("config data certs scratch"), "-", i)}
		switch source := "~app~-" + d.hex(8); d.IntN(3) {
		case 0:
			volume.ConfigMap = &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: source}, DefaultMode: new(int32(0o644))}
		case 1:
			volume.Secret = &corev1.SecretVolumeSource{SecretName: source, DefaultMode: new(int32(0o644))}
		default:
			volume.EmptyDir = &corev1.EmptyDirVolumeSource{}
		}
		spec.Volumes = append(spec.Volumes, volume)
		main := &spec.Containers[0]
		main.VolumeMounts = append(main.VolumeMounts, corev1.VolumeMount{Name: volume.Name, MountPath: d.pick("/etc/ /var/lib/ /mnt/") + volume.Name})
	}
	return spec
}

func (d dice) container(name string) corev1.Container {
	port := int32(3000 + d.IntN(7000))
	c := corev1.Container{
		Name: name,
		Image: fmt.Sprintf("%s/%s/%s:v%d.%d.%d", d.pick("registry.example images.example mirror.example"), d.pick(subjects), name,
			d.IntN(5), d.IntN(40), d.IntN(12)),
		Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{
			corev1.ResourceCPU:    *resource.NewMilliQuantity(int64(50*(1+d.IntN(19))), resource.DecimalSI),
			corev1.ResourceMemory: *resource.NewQuantity(64<<20<<d.IntN(6), resource.BinarySI),
		}},
		TerminationMessagePath: corev1.TerminationMessagePathDefault, TerminationMessagePolicy: corev1.TerminationMessageReadFile,
		ImagePullPolicy: corev1.PullIfNotPresent,
	}
	if d.oneIn(2) {
		c.Ports = []corev1.ContainerPort{{Name: d.pick("http grpc web"), ContainerPort: port, Protocol: corev1.ProtocolTCP}}
	}
	for range d.IntN(3) {
		c.Args = append(c.Args, fmt.Sprintf("--%s-%s=%d", d.pick(subjects), d.pick("shards workers batch ttl"), d.IntN(512)))
	}
	for _, i := range d.Perm(len(strings.Fields(settings)))[:1+d.IntN(8)] {
		c.Env = append(c.Env, d.variable(strings.ToUpper(d.pick(subjects))+"_"+strings.Fields(settings)[i]))
	}
	for _, probe := range []**corev1.Probe{&c.ReadinessProbe, &c.LivenessProbe} {
		if d.oneIn(3) {
			*probe = &corev1.Probe{
				ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{
					Path: d.pick("/healthz /ready /status /-/healthy"), Port: intstr.FromInt32(port), Scheme: corev1.URISchemeHTTP,
				}},
				TimeoutSeconds: 1 + d.Int32N(5), PeriodSeconds: 5 + d.Int32N(25), SuccessThreshold: 1, FailureThreshold: 3,
			}
		}
	}
	return c
}

func (d dice) variable(name string) corev1.EnvVar {
	switch d.IntN(6) {
	case 0:
		return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{
			LocalObjectReference: corev1.LocalObjectReference{Name: "~app~"}, Key: strings.ToLower(name),
		}}}
	case 1:
		return corev1.EnvVar{Name: name, Value: d.hex(24)}
	case 2:
		return corev1.EnvVar{Name: name, Value: fmt.Sprintf("http://%s-%s.~namespace~.svc:%d", d.pick(subjects), d.pick(roles), 3000+d.IntN(7000))}
	}
	return corev1.EnvVar{Name: name, Value: fmt.Sprint(d.IntN(1000))}
}

// admit adds what admission and the scheduler add, which no manager owns.
func admit(spec *corev1.PodSpec) {
	const volume = "kube-api-access-~volume~"
	spec.NodeName, spec.ServiceAccountName, spec.DeprecatedServiceAccount = "~node~", "~app~", "~app~"
	spec.Priority, spec.PreemptionPolicy = new(int32(0)), new(corev1.PreemptLowerPriority)
	for _, taint := range []string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable} {
		spec.Tolerations = append(spec.Tolerations, corev1.Toleration{
			Key: taint, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(int64(300)),
		})
	}
	spec.Volumes = append(spec.Volumes, corev1.Volume{Name: volume, VolumeSource: corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{
		DefaultMode: new(int32(0o644)),
		Sources: []corev1.VolumeProjection{
			{ServiceAccountToken: &corev1.ServiceAccountTokenProjection{ExpirationSeconds: new(int64(3607)), Path: "token"}},
			{ConfigMap: &corev1.ConfigMapProjection{
				LocalObjectReference: corev1.LocalObjectReference{Name: "kube-root-ca.crt"}, Items: []corev1.KeyToPath{{Key: "ca.crt", Path: "ca.crt"}},
			}},
			{DownwardAPI: &corev1.DownwardAPIProjection{Items: []corev1.DownwardAPIVolumeFile{
				{Path: "namespace", FieldRef: &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: "metadata.namespace"}},
			}}},
		},
	}}})
	for i := range spec.Containers {
		c := &spec.Containers[i]
		c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: volume, ReadOnly: true, MountPath: "/var/run/secrets/kubernetes.io/serviceaccount"})
	}
}

func (d dice) status(spec *corev1.PodSpec) corev1.PodStatus {
	started, ready := 1+d.IntN(9), 10+d.IntN(10)
	status := corev1.PodStatus{
		Phase: corev1.PodRunning, QOSClass: corev1.PodQOSBurstable, StartTime: new(after(0)),
		HostIP: "~hostIP~", HostIPs: []corev1.HostIP{{IP: "~hostIP~"}}, PodIP: "~podIP~", PodIPs: []corev1.PodIP{{IP: "~podIP~"}},
		Conditions: []corev1.PodCondition{
			{Type: corev1.PodReadyToStartContainers, Status: corev1.ConditionTrue, LastTransitionTime: after(started)},
			{Type: corev1.PodInitialized, Status: corev1.ConditionTrue, LastTransitionTime: after(0)},
			{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: after(ready)},
			{Type: corev1.ContainersReady, Status: corev1.ConditionTrue, LastTransitionTime: after(ready)},
			{Type: corev1.PodScheduled, Status: corev1.ConditionTrue, LastTransitionTime: after(0)},
		},
	}
	for i, c := range spec.Containers {
		repository, _, _ := strings.Cut(c.Image, ":")
		container := corev1.ContainerStatus{
			Name: c.Name, Ready: true, Started: new(true), Image: c.Image, ImageID: repository + "@sha256:" + d.hex(64),
			ContainerID: fmt.Sprintf("containerd://~container:%d~", 2*i),
			State:       corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: after(started)}},
		}
		if d.oneIn(8) {
			container.RestartCount = 1 + d.Int32N(5)
			container.LastTerminationState.Terminated = &corev1.ContainerStateTerminated{
				ExitCode: 137, Reason: d.pick("OOMKilled Error"), StartedAt: after(0), FinishedAt: after(started),
				ContainerID: fmt.Sprintf("containerd://~container:%d~", 2*i+1),
			}
		}
		status.ContainerStatuses = append(status.ContainerStatuses, container)
	}
	return status
}
