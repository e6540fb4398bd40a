package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"fleetlens.io/fleetlens/test/harness"
)

// Cluster is a cluster of one node, which has the cluster's name. It has no DNS.
type Cluster struct {
	Context
	// Address is the node's, and so that of kube-apiserver, host ports and node ports. The other cluster's pods reach it.
	Address string
	// Config and Client are those of the shell's user, admin, who is in system:masters.
	Config *rest.Config
	Client kubernetes.Interface

	number int
	ca     *harness.Authority
	dir    string
}

func (l *Lab) newCluster(name string, number int) *Cluster {
	c := &Cluster{
		Context: Context{Name: name, lab: l},
		Address: fmt.Sprintf("10.10.%d.2", number),
		number:  number, ca: harness.NewAuthority(name), dir: filepath.Join(l.Dir, name),
	}
	c.Config = c.ConfigAs("admin", "system:masters")
	c.Client = kubernetes.NewForConfigOrDie(c.Config)
	return c
}

// ConfigAs reaches the cluster as any user, with no client-side rate limit.
func (c *Cluster) ConfigAs(name string, groups ...string) *rest.Config {
	pair := c.ca.Client(name, groups...)
	return &rest.Config{
		Host:            "https://" + c.Address + ":6443",
		TLSClientConfig: rest.TLSClientConfig{CAData: c.ca.Bundle, CertData: pair.Cert, KeyData: pair.Key},
		QPS:             -1,
	}
}

// NewNamespace makes a namespace for one test, and returns once pods can be made in it.
func (c *Cluster) NewNamespace(t testing.TB) string {
	t.Helper()
	name := harness.UniqueName(t)
	c.Kubectl(t, "create namespace %s", name)
	c.Await(t, "default", "-n %s get serviceaccount default", name)
	return name
}

// KillContainer sends SIGKILL to a pod's first container, past the kubelet.
func (c *Cluster) KillContainer(t testing.TB, namespace, pod string) {
	t.Helper()
	c.lab.Must(t, "%s tasks kill --signal=KILL %s", c.ctr(), c.containerID(t, namespace, pod))
}

// Process returns the folder in /proc of the process that a pod's first container runs. It must have only one.
func (c *Cluster) Process(t testing.TB, namespace, pod string) string {
	t.Helper()
	// A process that ends meanwhile makes grep fail.
	files := strings.Fields(c.lab.Must(t, "grep -ls %s /proc/[0-9]*/cgroup || true", c.containerID(t, namespace, pod)))
	if len(files) != 1 {
		t.Fatalf("the processes of %s are %v", pod, files)
	}
	return filepath.Dir(files[0])
}

func (c *Cluster) containerID(t testing.TB, namespace, pod string) string {
	t.Helper()
	id := c.Await(t, "containerd://", "-n %s get pod %s -o jsonpath={.status.containerStatuses[0].containerID}", namespace, pod)
	return strings.TrimPrefix(id, "containerd://")
}

// ctr is the start of a command for the node's containerd.
func (c *Cluster) ctr() string {
	return "ctr --namespace=k8s.io --address=" + filepath.Join(c.dir, "containerd.sock")
}

func (c *Cluster) start(ctx context.Context) error {
	if err := c.writeKeys(); err != nil {
		return err
	}
	if err := c.connect(ctx); err != nil {
		return err
	}
	script := fmt.Sprintf("cd %s\nnsenter --net=/run/netns/%s unshare --mount --uts --ipc --pid --kill-child --mount-proc %q %[2]s %[4]s 10.24%d.0.0/24 10.96.0.0/16 %s",
		c.dir, c.Name, c.lab.script("node.sh"), c.Address, c.number, registry)
	return c.lab.daemon(ctx, c.Name, script, c.takesPods)
}

// takesPods waits for the node to lose the taint that it is born with.
func (c *Cluster) takesPods(ctx context.Context) error {
	node, err := c.Client.CoreV1().Nodes().Get(ctx, c.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	if slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == corev1.TaintNodeNotReady }) {
		return fmt.Errorf("the node %s is not ready: %v", c.Name, node.Status.Conditions)
	}
	return nil
}

// writeKeys writes the files that node.sh names.
func (c *Cluster) writeKeys() error {
	if err := os.Mkdir(c.dir, 0o700); err != nil {
		return err
	}
	aggregatorCA := harness.NewAuthority("aggregator")
	aggregator, serving := aggregatorCA.Client("aggregator"), c.ca.Serving(c.Address, "10.96.0.1")
	var err error
	for name, content := range map[string][]byte{
		"ca.crt": c.ca.Bundle, "serving.crt": serving.Cert, "serving.key": serving.Key,
		"aggregator-ca.crt": aggregatorCA.Bundle, "aggregator.crt": aggregator.Cert, "aggregator.key": aggregator.Key,
		"admin.crt": c.Config.CertData, "admin.key": c.Config.KeyData,
		"tokens.key": c.ca.Client("tokens").Key,
	} {
		err = errors.Join(err, os.WriteFile(filepath.Join(c.dir, name), content, 0o600))
	}
	for name, config := range map[string]*rest.Config{"admin": c.Config, "kubelet": c.ConfigAs("system:node:"+c.Name, "system:nodes")} {
		err = errors.Join(err, harness.WriteKubeconfig(filepath.Join(c.dir, name+".kubeconfig"), name, map[string]*rest.Config{name: config}))
	}
	return err
}
