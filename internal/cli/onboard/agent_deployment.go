package onboard

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/wait"

	"fleetlens.io/fleetlens/internal/agent"
	"fleetlens.io/fleetlens/internal/cli/doctor"
	"fleetlens.io/fleetlens/internal/cli/report"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

var (
	deploymentKind = appsv1.SchemeGroupVersion.WithKind("Deployment")
	configMapKind  = corev1.SchemeGroupVersion.WithKind("ConfigMap")
)

const (
	agentHealthPort  = 8081
	hostCAFolder     = "/etc/fleetlens/host"
	allowSecretsFlag = "--allow-secrets"
)

// agentArgs turns the join's flags into limits that the member enforces.
func (j *Join) agentArgs(readerRules []rbacv1.PolicyRule, hasCA bool) []string {
	args := []string{
		"agent", "--member=" + j.Name, "--namespace=" + j.MemberNamespace, "--token-secret=" + j.agentName(),
		"--host-endpoint=" + j.Agent.HostEndpoint, "--bind-address=0.0.0.0", "--health-port=" + strconv.Itoa(agentHealthPort),
	}
	var resources []string
	for _, rule := range readerRules {
		for _, name := range rule.Resources {
			resources = append(resources, schema.GroupResource{Group: rule.APIGroups[0], Resource: name}.String())
		}
	}
	for _, flag := range []struct {
		isSet bool
		text  string
	}{
		{hasCA, "--host-ca-file=" + hostCAFolder + "/" + corev1.ServiceAccountRootCAKey},
		{j.Agent.HostTLSServerName != "", "--host-tls-server-name=" + j.Agent.HostTLSServerName},
		{j.TokenLifetime != 0, "--token-lifetime=" + j.TokenLifetime.String()},
		{len(j.Resources) > 0, "--resources=" + strings.Join(slices.Compact(slices.Sorted(slices.Values(resources))), ",")},
		{j.Agent.AllowSecrets, allowSecretsFlag},
		{j.Spec.Writes == fleetv1alpha1.WritesNone, "--read-only"},
		{j.Spec.Identity == fleetv1alpha1.IdentityShared, "--allow-shared-identity"},
	} {
		if flag.isSet {
			args = append(args, flag.text)
		}
	}
	return args
}

// agentDeployment ends with the Deployment. Its pods meet the restricted Pod Security level, under any UID.
func (j *Join) agentDeployment(readerRules []rbacv1.PolicyRule, hostCA []byte) (plan Plan) {
	probe := func(path string, period int32) *corev1.Probe {
		return &corev1.Probe{
			ProbeHandler:  corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: path, Port: intstr.FromInt32(agentHealthPort)}},
			PeriodSeconds: period, TimeoutSeconds: 5,
		}
	}
	container := corev1.Container{
		Name: "agent", Image: j.Agent.Image, Args: j.agentArgs(readerRules, hostCA != nil),
		ReadinessProbe: probe("/readyz", 2), LivenessProbe: probe("/livez", 20),
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
		Resources: corev1.ResourceRequirements{
			Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("20m"), corev1.ResourceMemory: resource.MustParse("64Mi")},
			Limits:   corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("768Mi")}, // for a tunnel full of replies that nobody reads
		},
		SecurityContext: &corev1.SecurityContext{
			AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		},
		VolumeMounts: []corev1.VolumeMount{{Name: "account", MountPath: "/var/run/secrets/kubernetes.io/serviceaccount", ReadOnly: true}},
	}
	if j.Agent.HostProxyURL != "" {
		container.Env = []corev1.EnvVar{{Name: "HTTPS_PROXY", Value: j.Agent.HostProxyURL}}
	}
	// The token that a pod gets unasked is valid for a year on most clusters.
	volumes := []corev1.Volume{{Name: "account", VolumeSource: corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{Sources: []corev1.VolumeProjection{
		{ServiceAccountToken: &corev1.ServiceAccountTokenProjection{Path: corev1.ServiceAccountTokenKey, ExpirationSeconds: new(int64(3600))}},
		{ConfigMap: &corev1.ConfigMapProjection{LocalObjectReference: corev1.LocalObjectReference{Name: "kube-root-ca.crt"}}},
	}}}}}
	if hostCA != nil {
		plan = Plan{j.Member.step(&corev1.ConfigMap{
			TypeMeta: typeMeta(configMapKind), ObjectMeta: j.meta(j.MemberNamespace, j.agentName()),
			Data: map[string]string{corev1.ServiceAccountRootCAKey: string(hostCA)},
		})}
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: "host", MountPath: hostCAFolder, ReadOnly: true})
		volumes = append(volumes, corev1.Volume{Name: "host", VolumeSource: corev1.VolumeSource{
			ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: j.agentName()}},
		}})
	}
	selector := &metav1.LabelSelector{MatchLabels: map[string]string{doctor.AgentLabel: j.Name}}
	pod := corev1.PodSpec{
		ServiceAccountName: j.agentName(), Containers: []corev1.Container{container}, Volumes: volumes,
		NodeSelector:    map[string]string{corev1.LabelOSStable: "linux"},
		SecurityContext: &corev1.PodSecurityContext{RunAsNonRoot: new(true), SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault}},
		TopologySpreadConstraints: []corev1.TopologySpreadConstraint{
			{MaxSkew: 1, TopologyKey: corev1.LabelHostname, WhenUnsatisfiable: corev1.ScheduleAnyway, LabelSelector: selector},
		},
	}
	for _, name := range j.Agent.PullSecrets {
		pod.ImagePullSecrets = append(pod.ImagePullSecrets, corev1.LocalObjectReference{Name: name})
	}
	return append(plan, j.Member.step(&appsv1.Deployment{
		TypeMeta: typeMeta(deploymentKind), ObjectMeta: j.meta(j.MemberNamespace, j.agentName()),
		Spec: appsv1.DeploymentSpec{
			Replicas: &j.Agent.Replicas, Selector: selector,
			Strategy: appsv1.DeploymentStrategy{RollingUpdate: &appsv1.RollingUpdateDeployment{MaxUnavailable: new(intstr.FromInt32(0))}},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: selector.MatchLabels}, Spec: pod},
		},
	}))
}

// awaitAgent waits until every agent has the join's settings and a tunnel. The member alone may be ready by an earlier one.
func (j *Join) awaitAgent(ctx context.Context) error {
	var last *appsv1.Deployment
	err := wait.PollUntilContextTimeout(ctx, 2*pollInterval, j.Timeout, true, func(ctx context.Context) (bool, error) {
		d, err := j.Member.kube.AppsV1().Deployments(j.MemberNamespace).Get(ctx, j.agentName(), metav1.GetOptions{})
		if err != nil {
			return false, err
		}
		last = d
		return hasRolledOut(d), nil
	})
	switch {
	case err == nil || ctx.Err() != nil:
		return ctx.Err()
	case last == nil:
		return fmt.Errorf("%s: %w", j.Member.Name, err)
	}
	return fmt.Errorf("%s has joined, but its agent is not ready after %s: %s\nIt keeps trying. To follow it, run this in the member: %s",
		j.Name, j.Timeout, report.Plain(j.agentTrouble(ctx, last)), doctor.AgentLogCommand(j.MemberNamespace, j.Name))
}

func hasRolledOut(d *appsv1.Deployment) bool {
	s, want := d.Status, *d.Spec.Replicas
	return s.ObservedGeneration >= d.Generation && s.UpdatedReplicas == want && s.Replicas == want && s.AvailableReplicas == want
}

// agentTrouble finds the cause that a person would look for: no pod, a pod that does not start, or what its log says.
func (j *Join) agentTrouble(ctx context.Context, deployment *appsv1.Deployment) string {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	for _, c := range deployment.Status.Conditions {
		if c.Type == appsv1.DeploymentReplicaFailure && c.Status == corev1.ConditionTrue {
			return c.Message
		}
	}
	api := j.Member.kube.CoreV1().Pods(j.MemberNamespace)
	pods, err := api.List(ctx, metav1.ListOptions{LabelSelector: doctor.AgentLabel + "=" + j.Name})
	if err != nil {
		return err.Error()
	}
	for _, pod := range pods.Items {
		for _, c := range pod.Status.Conditions {
			if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse {
				return fmt.Sprintf("pod %s is not scheduled: %s", pod.Name, c.Message)
			}
		}
		for _, c := range pod.Status.ContainerStatuses {
			switch exit := c.LastTerminationState.Terminated; {
			case c.Ready || pod.DeletionTimestamp != nil:
			case c.State.Running == nil && exit != nil:
				return fmt.Sprintf("pod %s exits with code %d: %.300s", pod.Name, exit.ExitCode, strings.TrimSpace(exit.Message))
			case c.State.Waiting != nil:
				return fmt.Sprintf("pod %s waits (%s): %s", pod.Name, c.State.Waiting.Reason, c.State.Waiting.Message)
			default:
				log, _ := api.GetLogs(pod.Name, &corev1.PodLogOptions{TailLines: new(int64(20))}).DoRaw(ctx) // without it, the cause is left open
				if at := strings.LastIndex(string(log), agent.CannotConnect); at >= 0 {
					line, _, _ := strings.Cut(string(log[at+len(agent.CannotConnect):]), "\n")
					return fmt.Sprintf("pod %s has no tunnel: %s", pod.Name, strings.TrimPrefix(line, `" cause=`))
				}
			}
		}
	}
	return fmt.Sprintf("%d of %d pods with its settings have been made, and %d pods are ready",
		deployment.Status.UpdatedReplicas, *deployment.Spec.Replicas, deployment.Status.AvailableReplicas)
}

// widerAgent tells what the Cluster and the roles do not.
func widerAgent(was, will *appsv1.Deployment) []string {
	allowsSecrets := func(d *appsv1.Deployment) bool {
		return slices.ContainsFunc(d.Spec.Template.Spec.Containers, func(c corev1.Container) bool { return slices.Contains(c.Args, allowSecretsFlag) })
	}
	if allowsSecrets(will) && !allowsSecrets(was) {
		return []string{"the agent lets the host list Secrets"}
	}
	return nil
}
