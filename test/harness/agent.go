package harness

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

// AgentNamespace is where fleetlens join puts an agent.
const AgentNamespace = "fleetlens-access"

// Agent is the real `fleetlens agent`, run as a pod of its Deployment would be. It is stopped and read as a Worker is.
type Agent struct {
	*Worker
	// Host and Member stand between it and those two kube-apiservers.
	Host, Member *Relay
}

func agentName(member string) string { return "fleetlens-" + member + "-agent" }

// JoinByAgent runs fleetlens join --agent under a name, and does the part of the member's controllers and kubelet: it
// runs the Deployment's agents, and reports them available. It returns them with what the join has printed.
func (m *Member) JoinByAgent(ctx context.Context, name string, flags ...string) (agents []*Agent, printed string, err error) {
	binary, binaryErr := m.fleet.Server.Binary(ctx)
	dir, dirErr := m.fleet.tempDir("agents")
	kubeconfig := filepath.Join(dir, "kubeconfig")
	if err := errors.Join(binaryErr, dirErr, WriteKubeconfig(kubeconfig, "host", map[string]*rest.Config{"host": m.fleet.Host.Config, "member": m.Config})); err != nil {
		return nil, "", err
	}
	var output Output
	cmd := exec.Command(binary, append([]string{
		"join", name, "--kubeconfig=" + kubeconfig, "--member-context=member", "--agent", "--image=fleetlens", "--host-endpoint=" + m.fleet.Host.Config.Host,
	}, flags...)...)
	cmd.Stdout, cmd.Stderr, cmd.Env = &output, &output, environment("HOME="+dir, "GORACE=atexit_sleep_ms=0")
	join, err := startProcess(cmd)
	if err != nil {
		return nil, "", err
	}
	defer join.kill()
	if err := Wait(ctx, Timeout, func(context.Context) error {
		if !join.exited() && !strings.Contains(output.String(), "deployment/"+agentName(name)+" applied") {
			return errors.New("the join has not made the Deployment")
		}
		return nil
	}); err != nil || join.exited() && join.err != nil {
		return nil, "", fmt.Errorf("%w\n%s", errors.Join(err, join.err), output.String())
	}
	if agents, err = m.RunAgents(ctx, name); err != nil {
		return agents, output.String(), err
	}
	<-join.done
	if join.err != nil {
		return agents, "", fmt.Errorf("%w\n%s", join.err, output.String())
	}
	return agents, output.String(), nil
}

// RunAgents runs as many agents as a member's Deployment asks for, until each has a tunnel, and reports them available.
func (m *Member) RunAgents(ctx context.Context, name string) (agents []*Agent, _ error) {
	deployments := m.Client.AppsV1().Deployments(AgentNamespace)
	d, err := deployments.Get(ctx, agentName(name), metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	for range *d.Spec.Replicas {
		a, err := m.StartAgent(ctx, name, "/readyz", nil)
		if err != nil {
			return agents, err
		}
		agents = append(agents, a)
	}
	n := *d.Spec.Replicas
	d.Status = appsv1.DeploymentStatus{ObservedGeneration: d.Generation, Replicas: n, UpdatedReplicas: n, ReadyReplicas: n, AvailableReplicas: n}
	_, err = deployments.UpdateStatus(ctx, d, metav1.UpdateOptions{})
	return agents, err
}

// StartAgent runs one more agent of a member's Deployment, with further variables and flags, until it passes a probe.
func (m *Member) StartAgent(ctx context.Context, name, probe string, env []string, flags ...string) (*Agent, error) {
	f, a := m.fleet, &Agent{}
	binary, binaryErr := f.Server.Binary(ctx)
	dir, dirErr := f.tempDir("agents")
	port, portErr := f.ports.next()
	d, deploymentErr := m.Client.AppsV1().Deployments(AgentNamespace).Get(ctx, agentName(name), metav1.GetOptions{})
	ca, caErr := m.Client.CoreV1().ConfigMaps(AgentNamespace).Get(ctx, agentName(name), metav1.GetOptions{})
	var relayErrs [2]error
	a.Host, relayErrs[0] = f.newRelay(address(f.Host.port))
	a.Member, relayErrs[1] = f.newRelay(address(m.port))
	if err := errors.Join(binaryErr, dirErr, portErr, deploymentErr, caErr, relayErrs[0], relayErrs[1]); err != nil {
		return nil, err
	}
	pod := d.Spec.Template.Spec
	token, err := m.Client.CoreV1().ServiceAccounts(AgentNamespace).CreateToken(ctx, pod.ServiceAccountName, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	hostURL, memberURL := a.Host.URL(), a.Member.URL()
	if f.options.NoAgentRelays {
		hostURL, memberURL = f.Host.Config.Host, m.Config.Host
	}
	own := &rest.Config{Host: memberURL, BearerToken: token.Status.Token, TLSClientConfig: rest.TLSClientConfig{CAData: m.CA.Bundle}}
	kubeconfig, caFile := filepath.Join(dir, "kubeconfig"), filepath.Join(dir, "ca.crt")
	if err := errors.Join(WriteKubeconfig(kubeconfig, "member", map[string]*rest.Config{"member": own}), os.WriteFile(caFile, []byte(ca.Data["ca.crt"]), 0o600)); err != nil {
		return nil, err
	}
	cmd := exec.Command(binary, slices.Concat(pod.Containers[0].Args, []string{
		"--kubeconfig=" + kubeconfig, "--host-endpoint=" + hostURL, "--host-ca-file=" + caFile, "--bind-address=" + loopback, "--health-port=" + strconv.Itoa(port),
	}, flags)...)
	cmd.Env, a.Worker = append([]string{"GORACE=atexit_sleep_ms=0"}, env...), &Worker{url: "http://" + address(port)}
	if a.process, err = startDaemon(ctx, filepath.Join(dir, "log"), cmd, func(ctx context.Context) error {
		_, err := a.Get(ctx, probe)
		return err
	}); err != nil {
		return nil, err
	}
	f.onClose(a.process.kill)
	return a, nil
}
