package harness

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// nobody is the user that OpenSearch runs as if the harness runs as root, which OpenSearch refuses to.
const nobody = 65534

// OpenSearch is a real OpenSearch node. It has no security plugin, so a proxy before it does TLS and checks
// credentials.
type OpenSearch struct {
	// DirectURL reaches the node past the proxy and every fault, over plain HTTP.
	DirectURL string
	// Relay stands before the proxy. Stopping it takes OpenSearch from the server and the workers.
	Relay *Relay
	CA    *Authority
	*openSearchProxy

	fleet   *Fleet
	process *process
}

// OpenSearchOptions says how to run OpenSearch. The zero value starts quickly, and suits thousands of objects.
type OpenSearchOptions struct {
	// HeapMiB is Java's heap. If it is set, Java also takes the time to optimise.
	HeapMiB int
}

// StartOpenSearch installs OpenSearch if need be, runs it until Close, and writes its Secret to the host.
func (f *Fleet) StartOpenSearch(ctx context.Context, options OpenSearchOptions) (*OpenSearch, error) {
	if err := f.repo.provide(ctx, "opensearch"); err != nil {
		return nil, err
	}
	port, httpErr := f.ports.next()
	peerPort, peerErr := f.ports.next()
	if err := errors.Join(httpErr, peerErr); err != nil {
		return nil, err
	}
	o := &OpenSearch{fleet: f, DirectURL: "http://" + address(port), CA: NewAuthority("opensearch")}
	cmd, err := f.openSearchCommand(ctx, options, port, peerPort)
	if err != nil {
		return nil, err
	}
	o.process, err = startDaemon(ctx, filepath.Join(f.Dir, "opensearch.log"), cmd, func(ctx context.Context) error {
		_, err := get(ctx, http.DefaultClient, o.DirectURL+"/_cluster/health?wait_for_status=green")
		return err
	})
	if err != nil {
		return nil, err
	}
	f.onClose(o.process.kill)
	if err := o.startProxy(); err != nil {
		return nil, err
	}
	return o, o.WriteSecret(ctx, nil)
}

// openSearchCommand runs Java itself, in a home with only the modules that are needed. The start script would run
// it five times, and load two dozen.
func (f *Fleet) openSearchCommand(ctx context.Context, options OpenSearchOptions, port, peerPort int) (*exec.Cmd, error) {
	prefix, err := filepath.EvalSymlinks(f.repo.path(".tools/conda/opensearch"))
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "fleetlens-opensearch-")
	if err != nil {
		return nil, err
	}
	f.onClose(func() { _ = os.RemoveAll(dir) })
	if os.Geteuid() == 0 { // the checkout may be closed to other users
		if err := f.repo.run(ctx, "sh", "-c", `chmod 755 "$2" && { cp -al "$1" "$2" 2>/dev/null || cp -af "$1" "$2"; }`, "sh", prefix, dir); err != nil {
			return nil, err
		}
		prefix = filepath.Join(dir, filepath.Base(prefix))
	}
	installed, home := filepath.Join(prefix, "libexec/opensearch"), filepath.Join(dir, "home")
	for _, dir := range []string{"config", "modules/transport-netty4", "modules/reindex"} {
		if err := os.CopyFS(filepath.Join(home, dir), os.DirFS(filepath.Join(installed, dir))); err != nil {
			return nil, err
		}
	}
	for _, dir := range []string{"bin", "lib", "plugins", "tmp"} {
		if err := os.Mkdir(filepath.Join(home, dir), 0o700); err != nil {
			return nil, err
		}
	}
	heap := strconv.Itoa(cmp.Or(options.HeapMiB, 512)) + "m"
	compiler := []string{"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"}
	if options.HeapMiB > 0 {
		compiler = []string{"-XX:+UseParallelGC"}
	}
	cmd := exec.Command(filepath.Join(prefix, "bin/java"), slices.Concat(compiler, []string{
		"-Xms" + heap, "-Xmx" + heap, "-XX:-UsePerfData", "-Djava.io.tmpdir=" + filepath.Join(home, "tmp"), "-Dlog4j2.disable.jmx=true",
		"--enable-native-access=ALL-UNNAMED", "-javaagent:" + filepath.Join(installed, "agent/opensearch-agent.jar"),
		"-Dopensearch.path.home=" + home, "-Dopensearch.path.conf=" + filepath.Join(home, "config"), "-Dopensearch.distribution.type=tar",
		"-cp", filepath.Join(installed, "lib/*"), "org.opensearch.bootstrap.OpenSearch",
		"-Ediscovery.type=single-node", "-Enetwork.host=" + loopback, "-Enode.name=node", "-Enode.attr.zone=a",
		fmt.Sprint("-Ehttp.port=", port), fmt.Sprint("-Etransport.port=", peerPort),
		"-Ecluster.routing.allocation.disk.threshold_enabled=false", "-Eindices.breaker.total.use_real_memory=false",
	})...)
	cmd.Dir, cmd.SysProcAttr = home, childAttributes()
	if os.Geteuid() != 0 {
		return cmd, nil
	}
	cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	return cmd, filepath.WalkDir(home, func(path string, _ fs.DirEntry, err error) error {
		return errors.Join(err, os.Chown(path, nobody, nobody))
	})
}

// PID is OpenSearch's process id.
func (o *OpenSearch) PID() int { return o.process.cmd.Process.Pid }

// BackendStore reaches OpenSearch through its relay and proxy.
func (o *OpenSearch) BackendStore() *fleetv1alpha1.BackendStore {
	return &fleetv1alpha1.BackendStore{OpenSearch: fleetv1alpha1.OpenSearchStore{
		Addresses: []string{o.Relay.URL()}, SecretRef: fleetv1alpha1.SecretReference{Namespace: Namespace, Name: "opensearch"},
	}}
}

// WriteSecret writes the store's Secret with the proxy's present password, after edit if that is not nil.
func (o *OpenSearch) WriteSecret(ctx context.Context, edit func(data map[string][]byte)) error {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: o.BackendStore().OpenSearch.SecretRef.Name}, Data: map[string][]byte{
		fleetv1alpha1.SecretKeyAddresses: []byte(o.Relay.URL()), fleetv1alpha1.SecretKeyCABundle: o.CA.Bundle,
		fleetv1alpha1.SecretKeyUsername: []byte(OpenSearchUser), fleetv1alpha1.SecretKeyPassword: []byte(o.Password()),
	}}
	if edit != nil {
		edit(secret.Data)
	}
	return put(ctx, o.fleet.Host.Client.CoreV1().Secrets(Namespace), secret)
}

// CreateRegistry makes a ResourceRegistry for every member, with the store. It replaces one of that name.
func (o *OpenSearch) CreateRegistry(ctx context.Context, name string, selectors ...fleetv1alpha1.ResourceSelector) error {
	return put(ctx, o.fleet.Host.Fleetlens.FleetV1alpha1().ResourceRegistries(), &fleetv1alpha1.ResourceRegistry{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       fleetv1alpha1.ResourceRegistrySpec{ResourceSelectors: selectors, BackendStore: o.BackendStore()},
	})
}
