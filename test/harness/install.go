package harness

import (
	"context"
	"errors"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"fleetlens.io/fleetlens/pkg/generated/clientset/versioned"
)

// BareHost is a further host with nothing of Fleetlens on it, to install the chart in.
type BareHost struct {
	*Cluster
	Fleetlens versioned.Interface
	// ServerPort is free, for the chart's port and servicePort.
	ServerPort int
	// HealthPort is free too, for its healthPort.
	HealthPort int

	host *Host
}

// StartBareHost runs a host until the test ends.
func (f *Fleet) StartBareHost(t testing.TB) *BareHost {
	t.Helper()
	cluster, err := f.newCluster(UniqueName(t), DefaultKubernetes)
	Must(t, err)
	t.Cleanup(cluster.kill)
	h := &BareHost{Cluster: cluster, Fleetlens: versioned.NewForConfigOrDie(cluster.Config), host: &Host{Cluster: cluster}}
	h.ServerPort, err = f.ports.next()
	Must(t, err)
	h.HealthPort, err = f.ports.next()
	Must(t, err)
	Must(t, h.host.enableAggregator(t.Context()))
	Must(t, h.start(t.Context()))
	return h
}

// RunDeployment does a kubelet's part for the chart's Deployment: it runs the server with the container's arguments
// and its service account's token, until it passes its probes. stop also runs when the test ends.
func (h *BareHost) RunDeployment(t testing.TB) (stop func()) {
	t.Helper()
	deployment, err := h.Client.AppsV1().Deployments(Namespace).Get(t.Context(), serviceName, metav1.GetOptions{})
	Must(t, err)
	return h.runPod(t, deployment.Spec.Template.Spec)
}

// RunStatefulSet is RunDeployment for the chart with a history. A folder stands in for the pod's volume.
func (h *BareHost) RunStatefulSet(t testing.TB, volume string) (stop func()) {
	t.Helper()
	set, err := h.Client.AppsV1().StatefulSets(Namespace).Get(t.Context(), serviceName, metav1.GetOptions{})
	Must(t, err)
	container := set.Spec.Template.Spec.Containers[0]
	for _, mount := range container.VolumeMounts {
		for i, arg := range container.Args {
			if mount.Name == set.Spec.VolumeClaimTemplates[0].Name {
				container.Args[i] = strings.Replace(arg, "="+mount.MountPath+"/", "="+volume+"/", 1)
			}
		}
	}
	return h.runPod(t, set.Spec.Template.Spec)
}

func (h *BareHost) runPod(t testing.TB, pod corev1.PodSpec) (stop func()) {
	t.Helper()
	container := pod.Containers[0]
	token, err := h.token(t.Context(), pod.ServiceAccountName, nil)
	Must(t, err)
	kubeconfig := filepath.Join(h.dir, "server.kubeconfig")
	Must(t, WriteKubeconfig(kubeconfig, "host", map[string]*rest.Config{
		"host": {Host: h.Config.Host, BearerToken: token, TLSClientConfig: rest.TLSClientConfig{CAData: h.CA.Bundle}},
	}))
	binary, err := h.fleet.Server.Binary(t.Context())
	Must(t, err)
	// A kubelet's probes have no credentials, and verify nothing.
	prober, err := rest.HTTPClientFor(&rest.Config{TLSClientConfig: rest.TLSClientConfig{Insecure: true}})
	Must(t, err)
	server := &Server{dir: t.TempDir()}
	for i, arg := range container.Args {
		for _, variable := range container.Env {
			if from := variable.ValueFrom; from != nil && from.FieldRef != nil && from.FieldRef.FieldPath == "status.podIP" {
				container.Args[i] = strings.ReplaceAll(arg, "$("+variable.Name+")", loopback)
			}
		}
	}
	probe := func(ctx context.Context, action *corev1.HTTPGetAction) error {
		port := container.Ports[slices.IndexFunc(container.Ports, func(p corev1.ContainerPort) bool { return p.Name == action.Port.StrVal })]
		_, err := get(ctx, prober, "https://"+address(int(port.ContainerPort))+action.Path)
		return err
	}
	cmd := exec.Command(binary, slices.Concat(container.Args, []string{"--kubeconfig=" + kubeconfig, "--bind-address=" + loopback})...)
	server.process, err = startDaemon(t.Context(), server.LogPath(), cmd, func(ctx context.Context) error {
		return errors.Join(probe(ctx, container.LivenessProbe.HTTPGet), probe(ctx, container.ReadinessProbe.HTTPGet))
	})
	Must(t, err)
	stop = func() {
		if p := server.process; p != nil && t.Failed() {
			t.Log(p.logTail())
		}
		prober.CloseIdleConnections()
		if err := errors.Join(server.Stop(), server.Check()); err != nil {
			t.Error(err)
		}
	}
	t.Cleanup(stop)
	return stop
}

// RouteService stands in for the pod network: it leads the chart's Service to loopback, and waits until the
// aggregator passes requests on.
func (h *BareHost) RouteService(ctx context.Context) error {
	patch := `{"spec":{"type":"ExternalName","externalName":"localhost","clusterIP":null,"clusterIPs":null,"ipFamilies":null,"ipFamilyPolicy":null}}`
	if _, err := h.Client.CoreV1().Services(Namespace).Patch(ctx, serviceName, types.MergePatchType, []byte(patch), metav1.PatchOptions{}); err != nil {
		return err
	}
	return h.host.waitForAPIService(ctx)
}

// FillTokenSecrets does the controller manager's part for service account token Secrets, until the test ends.
func (c *Cluster) FillTokenSecrets(t testing.TB) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	t.Cleanup(func() { cancel(); <-done })
	go func() {
		defer close(done)
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			if err := c.fillTokenSecrets(ctx); err != nil && ctx.Err() == nil {
				t.Log(err) // the next round tries again
			}
		}, 200*time.Millisecond)
	}()
}

func (c *Cluster) fillTokenSecrets(ctx context.Context) error {
	core := c.Client.CoreV1()
	secrets, err := core.Secrets(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: "type=" + string(corev1.SecretTypeServiceAccountToken)})
	if err != nil {
		return err
	}
	for _, secret := range secrets.Items {
		if len(secret.Data) > 0 {
			continue
		}
		request, err := core.ServiceAccounts(secret.Namespace).CreateToken(ctx, secret.Annotations[corev1.ServiceAccountNameKey], &authenticationv1.TokenRequest{
			Spec: authenticationv1.TokenRequestSpec{BoundObjectRef: &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Secret", Name: secret.Name}},
		}, metav1.CreateOptions{})
		if err != nil {
			return err
		}
		secret.Data = map[string][]byte{corev1.ServiceAccountTokenKey: []byte(request.Status.Token)}
		if _, err := core.Secrets(secret.Namespace).Update(ctx, &secret, metav1.UpdateOptions{}); err != nil {
			return err
		}
	}
	return nil
}
