package harness

import (
	"context"
	"encoding/base64"
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"

	"k8s.io/client-go/rest"
)

// Extension is another program built on k8s.io/apiserver, behind the host's aggregator and on the fleet's etcd. It
// acts as the host's administrator.
type Extension struct {
	// URL is the program's own port. Its certificate is from the host's authority.
	URL string

	host          *Host
	binary, group string
	port          int
	flags         []string
	process       *process
}

const extensionManifests = `apiVersion: v1
kind: Service
metadata: {name: %[1]s, namespace: ` + Namespace + `}
spec: {type: ExternalName, externalName: localhost}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1alpha1.%[2]s, annotations: {started: "%[5]d"}}
spec:
  group: %[2]s
  version: v1alpha1
  groupPriorityMinimum: 1000
  versionPriority: 10
  service: {name: %[1]s, namespace: ` + Namespace + `, port: %[3]d}
  caBundle: %[4]s
`

// NewExtension prepares a program that serves v1alpha1 of a group.
func (h *Host) NewExtension(binary, group string, flags ...string) (*Extension, error) {
	e := &Extension{host: h, binary: binary, group: group}
	kubeconfig := filepath.Join(e.dir(), "kubeconfig")
	if err := WriteKubeconfig(kubeconfig, "host", map[string]*rest.Config{"host": h.Config}); err != nil {
		return nil, err
	}
	serving := h.CA.Serving(e.name() + "." + Namespace + ".svc")
	var err error
	if e.flags, err = fileFlags(e.dir(), map[string][]byte{"tls-cert-file": serving.Cert, "tls-private-key-file": serving.Key}); err != nil {
		return nil, err
	}
	if e.port, err = h.fleet.ports.next(); err != nil {
		return nil, err
	}
	for _, flag := range []string{"kubeconfig", "authentication-kubeconfig", "authorization-kubeconfig"} {
		e.flags = append(e.flags, "--"+flag+"="+kubeconfig)
	}
	e.flags = append(e.flags, "--bind-address="+loopback, "--secure-port="+strconv.Itoa(e.port), "--etcd-servers="+h.EtcdURL())
	e.flags, e.URL = append(e.flags, flags...), "https://"+address(e.port)
	h.fleet.onClose(e.Kill)
	return e, nil
}

func (e *Extension) name() string { return filepath.Base(e.binary) }
func (e *Extension) dir() string  { return filepath.Join(e.host.fleet.Dir, e.name()) }

// Start runs the program, and waits until the host's aggregator reaches it.
func (e *Extension) Start(ctx context.Context) error {
	client, err := rest.HTTPClientFor(e.host.Config)
	if err != nil {
		return err
	}
	path := "/apis/" + e.group + "/v1alpha1"
	e.process, err = startDaemon(ctx, filepath.Join(e.dir(), "log"), exec.Command(e.binary, e.flags...), func(ctx context.Context) error {
		_, err := get(ctx, client, e.URL+path)
		return err
	})
	if err != nil {
		return err
	}
	// The time is there because a change to the APIService makes the aggregator look at once.
	bundle := base64.StdEncoding.EncodeToString(e.host.CA.Bundle)
	if err := e.host.Apply(ctx, fmt.Sprintf(extensionManifests, e.name(), e.group, e.port, bundle, time.Now().UnixNano())); err != nil {
		return err
	}
	return Wait(ctx, Timeout, func(ctx context.Context) error {
		_, err := get(ctx, client, e.host.Config.Host+path)
		return err
	})
}

// Kill ends the program at once, if it is running.
func (e *Extension) Kill() {
	if e.process != nil {
		e.process.kill()
	}
}

// PID is the process id of the latest Start.
func (e *Extension) PID() int {
	return e.process.cmd.Process.Pid
}
