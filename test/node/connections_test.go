//go:build node

package node

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"fleetlens.io/fleetlens/test/harness"
	"fleetlens.io/fleetlens/test/node/lab"
)

// subject is a pod of the member, with the container app. It serves /tmp on port 8080, ignores SIGTERM, and has a
// shell read its standard input.
type subject struct {
	t         *testing.T
	namespace string
}

const subjectPod = `
apiVersion: v1
kind: Pod
metadata: {name: subject}
spec:
  restartPolicy: Never
  terminationGracePeriodSeconds: 300
  containers:
    - name: app
      image: %s
      command: [sh, -c, 'echo page >/tmp/index.html; httpd -p 8080 -h /tmp; trap "" TERM; echo started; exec sh']
      stdin: true
      resources: {limits: {memory: 32Mi}}`

func newSubject(t *testing.T) subject {
	useSharedInstallation(t)
	s := subject{t: t, namespace: member.NewNamespace(t)}
	member.Apply(t, s.namespace, fmt.Sprintf(subjectPod, lab.Busybox))
	fleet.Await(t, "started", "-n %s logs subject", s.namespace)
	return s
}

func (s subject) kubectl(line string) string {
	s.t.Helper()
	return fleet.Kubectl(s.t, "-n %s %s", s.namespace, line)
}

func (s subject) start(line string) *lab.Background {
	s.t.Helper()
	return shell.Start(s.t, "kubectl --context fleet-all -n %s %s", s.namespace, line)
}

// attach returns once the container's shell has run a command from it.
func (s subject) attach() *lab.Background {
	s.t.Helper()
	attached := s.start("attach -i subject")
	typeIn(s.t, attached, "echo attached $((6 * 7))")
	attached.Await("attached 42")
	return attached
}

func typeIn(t *testing.T, command *lab.Background, line string) {
	t.Helper()
	_, err := io.WriteString(command.Stdin, line+"\n")
	harness.Must(t, err)
}

var forwarding = regexp.MustCompile(`Forwarding from (127\S+)`)

// forward returns the local address of a port-forward.
func forward(command *lab.Background) string {
	return forwarding.FindStringSubmatch(command.Await("->"))[1]
}

func fetch(url string) (string, error) {
	response, err := plainClient.Get(url)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return string(body), err
}

var plainClient = &http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}

// wantConnectionsToWork uses each kind of connection once.
func (s subject) wantConnectionsToWork() {
	s.t.Helper()
	wantIn(s.t, s.kubectl("logs subject"), "started")
	wantIn(s.t, s.kubectl("exec subject -- sh -c 'hostname; exit 3' || echo code $?"), "subject\ncode 3")
	s.attach()
	shell.Must(s.t, `head -c 2000000 /dev/urandom >%[1]s.sent
		kubectl --context fleet-all -n %[1]s cp %[1]s.sent subject@eu-1:/tmp/copy
		kubectl --context fleet-all -n %[1]s cp subject@eu-1:/tmp/copy %[1]s.back
		cmp %[1]s.sent %[1]s.back`, s.namespace)
	page, err := fetch("http://" + forward(s.start("port-forward subject :8080")))
	harness.Must(s.t, err)
	wantIn(s.t, page, "page")
}

// varying is the ID that containerd gives each exec.
var varying = regexp.MustCompile(`[0-9a-f]{64}`)

// wantAsInMember runs kubectl through the fleet and against the member. Both must end alike, and print some text.
func (s subject) wantAsInMember(line, text string) {
	s.t.Helper()
	run := func(c lab.Context) string {
		return varying.ReplaceAllString(c.Kubectl(s.t, "-n %s %s 2>&1 && echo code 0 || echo code $?", s.namespace, line), "ID")
	}
	got, want := run(fleet), run(member.Context)
	if got != want || !strings.Contains(got, text) {
		s.t.Errorf("kubectl %s should print %q. Through the fleet:\n%s\nIn the member:\n%s", line, text, got, want)
	}
}

func TestConnectionsToAContainerThatIsKilledForMemory(t *testing.T) {
	t.Parallel()
	s := newSubject(t)
	s.wantConnectionsToWork()
	logs, attached := s.start("logs -f subject"), s.attach()
	exec := s.start("exec subject -- sh -c 'echo running; sleep 600'")
	forwarder := s.start("port-forward subject :8080")
	exec.Await("running")
	logs.Await("attached")
	address := forward(forwarder)

	typeIn(t, attached, `echo last words; x=memory; while true; do x=$x$x; done`)
	fleet.Await(t, "Failed OOMKilled", "-n %s get pod subject -o jsonpath='{.status.phase} {.status.containerStatuses[0].state.terminated.reason}'", s.namespace)

	harness.Must(t, logs.Wait())
	wantIn(t, logs.Stdout.String(), "last words")
	harness.Must(t, attached.Wait())
	if err := exec.Wait(); err == nil || err.Error() != "exit status 137" {
		t.Errorf("an exec that was killed with its container ended with %v: %s", err, &exec.Stderr)
	}
	if page, err := fetch("http://" + address); err == nil {
		t.Errorf("the port of a dead container gave %q", page)
	}
	if forwarder.Wait() == nil {
		t.Error("port-forward ended as if all were well")
	}

	s.wantAsInMember("logs subject", "last words")
	s.wantAsInMember("exec subject -- true", "completed pod")
	s.wantAsInMember("attach subject", "completed pod")
	s.wantAsInMember("cp subject:/tmp/copy late", "completed pod")
	s.wantAsInMember("port-forward subject :8080", "not running")
	wantIn(t, host.Fleetlens(t, "logs pod/subject -n %s", s.namespace), "eu-1 subject app last words")
}

func TestConnectionsToAPodThatIsBeingDeleted(t *testing.T) {
	t.Parallel()
	s := newSubject(t)
	logs, attached := s.start("logs -f subject"), s.attach()
	logs.Await("attached")

	s.kubectl("delete pod subject --wait=false")
	fleet.Await(t, "Killing", "-n %s get events", s.namespace)
	s.wantConnectionsToWork()
	wantIn(t, s.kubectl("get pod subject"), "Terminating")

	typeIn(t, attached, "echo last words; exit")
	harness.Must(t, attached.Wait())
	harness.Must(t, logs.Wait())
	wantIn(t, logs.Stdout.String(), "last words")
	s.kubectl("wait --for=delete pod/subject --timeout=1m")
	s.wantAsInMember("logs subject", "not found")
	s.wantAsInMember("exec subject -- true", "not found")
}

// The container has Fleetlens's image, which has no shell, and runs a busybox from a volume that is not on its PATH.
const shellLessPod = `
apiVersion: v1
kind: Pod
metadata: {name: subject, annotations: {kubectl.kubernetes.io/default-container: app}}
spec:
  volumes: [{name: site, emptyDir: {}}]
  initContainers:
    - name: fill
      image: %s
      command: [sh, -c, 'cp /bin/busybox /site/httpd; echo page >/site/index.html']
      volumeMounts: [{name: site, mountPath: /site}]
  containers:
    - name: app
      image: %s
      imagePullPolicy: Never
      command: [/site/httpd, -f, -vv, -p, "8080", -h, /site]
      volumeMounts: [{name: site, mountPath: /site}]`

func TestConnectionsToAContainerWithoutAShell(t *testing.T) {
	t.Parallel()
	useSharedInstallation(t)
	s := subject{t: t, namespace: member.NewNamespace(t)}
	member.Apply(t, s.namespace, fmt.Sprintf(shellLessPod, lab.Busybox, lab.Image))
	fleet.Await(t, "Running", "-n %s get pod subject", s.namespace)

	s.wantAsInMember("exec subject -- /fleetlens version --help", "code 0")
	s.wantAsInMember("exec subject -- sh", `"sh": executable file not found`)
	s.wantAsInMember("cp subject:/site/index.html page", `"tar": executable file not found`)

	// The server logs each request, which is something for attach and logs to show.
	attached, address := s.start("attach subject 2>&1"), forward(s.start("port-forward subject :8080"))
	harness.Eventually(t, func(context.Context) error {
		page, err := fetch("http://" + address + "/index.html")
		if err == nil && (page != "page\n" || !strings.Contains(attached.Stdout.String(), "url:/index.html")) {
			err = fmt.Errorf("the page is %q, and attach has printed %q", page, &attached.Stdout)
		}
		return err
	})
	wantIn(t, s.kubectl("logs subject"), "url:/index.html")

	s.kubectl("debug subject --profile=general --target=app --container=debug --image=" + lab.Busybox + " -- ps")
	fleet.Await(t, "/site/httpd", "-n %s logs subject -c debug", s.namespace)
}
