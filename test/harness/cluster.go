package harness

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// HarnessUser is the administrator that a Cluster's own clients act as.
const HarnessUser = "harness"

// Cluster is one real kube-apiserver. Its clients are an administrator's, and bypass every relay.
type Cluster struct {
	Name string
	// Version is the Kubernetes minor.
	Version string
	CA      *Authority
	Config  *rest.Config
	Client  kubernetes.Interface
	Dynamic dynamic.Interface

	fleet *Fleet
	dir   string
	port  int
	flags []string

	mu      sync.Mutex
	etcd    *etcd
	process *process
}

func (f *Fleet) newCluster(name, version string) (*Cluster, error) {
	c := &Cluster{Name: name, Version: version, CA: NewAuthority(name), fleet: f, dir: filepath.Join(f.Dir, name), etcd: f.etcd}
	if err := os.Mkdir(c.dir, 0o700); err != nil {
		return nil, err
	}
	var err error
	if c.port, err = f.ports.next(); err != nil {
		return nil, err
	}
	c.Config = c.ConfigAs(HarnessUser, "system:masters")
	c.Config.WarningHandler = rest.NoWarnings{}
	c.Client, c.Dynamic = kubernetes.NewForConfigOrDie(c.Config), dynamic.NewForConfigOrDie(c.Config)

	c.flags = []string{
		"--etcd-prefix=/" + name,
		"--bind-address=" + loopback,
		"--advertise-address=" + loopback,
		"--secure-port=" + strconv.Itoa(c.port),
		"--authorization-mode=RBAC",
		"--service-account-issuer=https://" + c.ServerName(),
		"--service-cluster-ip-range=10.96.0.0/16",
		"--allow-privileged",
		"--audit-log-path=" + c.auditPath(),
		"--audit-log-maxsize=100000",
		// Each of these waits for a controller that does not run here.
		"--disable-admission-plugins=ServiceAccount,TaintNodesByCondition,StorageObjectInUseProtection",
		// Loopback is not a valid endpoint for the kubernetes Service.
		"--endpoint-reconciler-type=none",
		// Tests measure Fleetlens's limits, not these.
		"--enable-priority-and-fairness=false",
		"--max-requests-inflight=0",
		"--max-mutating-requests-inflight=0",
		"--profiling=false",
	}
	serving, tokenKey := c.CA.Serving(c.ServerName()), encodeKey(newKey())
	f.onClose(c.kill)
	return c, c.addFileFlags(map[string][]byte{
		"tls-cert-file":                    serving.Cert,
		"tls-private-key-file":             serving.Key,
		"client-ca-file":                   c.CA.Bundle,
		"service-account-key-file":         tokenKey,
		"service-account-signing-key-file": tokenKey,
		"audit-policy-file":                []byte(auditPolicy),
	})
}

func (c *Cluster) addFileFlags(files map[string][]byte) error {
	flags, err := fileFlags(c.dir, files)
	c.flags = append(c.flags, flags...)
	return err
}

// ServerName is a name in the cluster's certificate that no resolver knows, for Cluster.spec.tlsServerName.
func (c *Cluster) ServerName() string {
	return c.Name + ".fleet.test"
}

// ConfigAs reaches the cluster directly as any user, with no client-side rate limit.
func (c *Cluster) ConfigAs(name string, groups ...string) *rest.Config {
	pair := c.CA.Client(name, groups...)
	return &rest.Config{
		Host:            "https://" + address(c.port),
		TLSClientConfig: rest.TLSClientConfig{CAData: c.CA.Bundle, CertData: pair.Cert, KeyData: pair.Key},
		QPS:             -1,
	}
}

// Kubectl runs kubectl against the cluster directly, as its administrator.
func (c *Cluster) Kubectl() *Kubectl {
	return c.fleet.Kubectl(c.Config)
}

// Apply applies YAML documents.
func (c *Cluster) Apply(ctx context.Context, manifests string) error {
	return c.Kubectl().WithStdin(manifests).Run(ctx, "apply", "--server-side", "--force-conflicts", "--validate=false", "-f", "-").Err()
}

// WaitForCRDs waits until every CRD is served.
func (c *Cluster) WaitForCRDs(ctx context.Context) error {
	kubectl := c.Kubectl()
	// kubectl wait gives up on a CRD that has no conditions yet.
	return Wait(ctx, Timeout, func(ctx context.Context) error {
		return kubectl.Run(ctx, "wait", "--for=condition=Established", "crd", "--all").Err()
	})
}

// CreateNamespace makes a namespace, unless it exists.
func (c *Cluster) CreateNamespace(ctx context.Context, name string) error {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
	_, err := c.Client.CoreV1().Namespaces().Create(ctx, namespace, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

// boot is a cluster's first start.
func (c *Cluster) boot(ctx context.Context) error {
	if err := c.start(ctx); err != nil {
		return err
	}
	if err := c.aggregateRoles(ctx); err != nil {
		return err
	}
	if err := c.CreateNamespace(ctx, metav1.NamespaceDefault); err != nil {
		return err
	}
	return c.CreateNamespace(ctx, Namespace)
}

func (c *Cluster) start(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.process != nil && !c.process.exited() {
		return nil
	}
	flags := append(slices.Clone(c.flags), "--etcd-servers="+c.etcd.url)
	cmd := exec.Command(c.fleet.repo.kubernetes(c.Version, "kube-apiserver"), flags...)
	cmd.Env = []string{"GOGC=200"} // much of a start is garbage collection
	var err error
	c.process, err = startDaemon(ctx, filepath.Join(c.dir, "kube-apiserver.log"), cmd, func(ctx context.Context) error {
		return c.Client.Discovery().RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error()
	})
	if err != nil {
		return fmt.Errorf("%s: %w", c.Name, err)
	}
	return nil
}

func (c *Cluster) kill() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.process != nil {
		c.process.kill()
	}
}
