package onboard

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	certutil "k8s.io/client-go/util/cert"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// dropped lists the settings of an earlier join that this one takes back, and that neither the Cluster nor the roles show.
func (j *Join) dropped(ctx context.Context, plan Plan) (lines []string, unread error) {
	stale, unread := j.staleVirtualNodeGrants(ctx)
	for _, s := range stale {
		if namespace := s.Object.GetNamespace(); namespace != "" {
			lines = append(lines, "--virtual-node-namespaces loses "+namespace+": virtual nodes can no longer run pods there")
		}
	}
	if plugins := j.plugins(); !j.PodPlugins && len(append(plugins.rights(), plugins.registration()).own(ctx)) > 0 {
		lines = append(lines, "--pod-plugins is dropped: the plugins' webhook and rights go")
	}
	for _, s := range plan {
		kind := s.Object.GroupVersionKind()
		isReaders := s.Target == j.Host && kind == secretKind && s.Object.GetName() == j.secretName(reader)
		if !isReaders && kind != configMapKind && kind != deploymentKind {
			continue
		}
		current, err := s.client().Get(ctx, s.Object.GetName(), metav1.GetOptions{})
		switch caKey := corev1.ServiceAccountRootCAKey; {
		case apierrors.IsNotFound(err):
		case err != nil:
			unread = cmp.Or(unread, fmt.Errorf("%s: %w", s, err))
		case kind == deploymentKind:
			lines = append(lines, droppedOfAgent(typed[appsv1.Deployment](current).Spec.Template.Spec, typed[appsv1.Deployment](s.Object).Spec.Template.Spec)...)
		case kind == configMapKind:
			if isOtherAuthority([]byte(typed[corev1.ConfigMap](current).Data[caKey]), []byte(typed[corev1.ConfigMap](s.Object).Data[caKey])) {
				lines = append(lines, "the agent trusts other certificate authorities for the host: --host-ca-file sets them")
			}
		default:
			lines = append(lines, droppedOfSecret(typed[corev1.Secret](current), typed[corev1.Secret](s.Object))...)
		}
	}
	return lines, unread
}

// droppedOfSecret lists the changes to a direct member's Secret on the host.
func droppedOfSecret(was, will *corev1.Secret) (lines []string) {
	if isOtherAuthority(was.Data[fleetv1alpha1.SecretKeyCABundle], will.Data[fleetv1alpha1.SecretKeyCABundle]) {
		lines = append(lines, "the server trusts other certificate authorities for the member: --member-ca-file sets them")
	}
	switch before, after := tokenLifetime(was), tokenLifetime(will); {
	case before != 0 && after == 0:
		lines = append(lines, fmt.Sprintf("--token-lifetime %s is dropped: the host gets tokens that never expire, and a later rotate does not end those made so far", before))
	case before != 0 && after > before:
		lines = append(lines, fmt.Sprintf("--token-lifetime goes from %s to %s", before, after))
	}
	return lines
}

// isOtherAuthority compares two bundles by their certificates, whatever their order and the text around them.
func isOtherAuthority(was, will []byte) bool {
	certificates := func(bundle []byte) sets.Set[string] {
		parsed, _ := certutil.ParseCertsPEM(bundle) // one that is broken has none
		set := sets.New[string]()
		for _, certificate := range parsed {
			set.Insert(string(certificate.Raw))
		}
		return set
	}
	return !certificates(was).Equal(certificates(will))
}

// droppedOfAgent lists the changes that may keep the agent from starting, or from reaching the host.
func droppedOfAgent(was, will corev1.PodSpec) (lines []string) {
	value := func(pod corev1.PodSpec, flag string) string {
		for _, container := range pod.Containers {
			for _, arg := range container.Args {
				if text, isIt := strings.CutPrefix(arg, flag+"="); isIt {
					return text
				}
			}
		}
		return ""
	}
	for _, flag := range []string{"--host-endpoint", "--host-tls-server-name", "--host-ca-file", "--token-lifetime"} {
		if before, after := value(was, flag), value(will, flag); before != "" && after == "" {
			lines = append(lines, flag+" is dropped")
		} else if before != "" && before != after {
			lines = append(lines, fmt.Sprintf("%s goes from %s to %s", flag, before, after))
		}
	}
	// A proxy that comes from a Secret was set by hand, and stays.
	hasProxy := func(container corev1.Container) bool {
		return slices.ContainsFunc(container.Env, func(v corev1.EnvVar) bool { return v.Name == "HTTPS_PROXY" && v.Value != "" })
	}
	if slices.ContainsFunc(was.Containers, hasProxy) && !slices.ContainsFunc(will.Containers, hasProxy) {
		lines = append(lines, "--host-proxy-url is dropped")
	}
	for _, secret := range was.ImagePullSecrets {
		if !slices.Contains(will.ImagePullSecrets, secret) {
			lines = append(lines, "--image-pull-secrets loses "+secret.Name)
		}
	}
	return lines
}
