package commands

import (
	"bytes"
	"context"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/remotecommand"

	"fleetlens.io/fleetlens/test/harness"
)

// This goes to the member directly. If it passes, a failing stream through the fleet is the server's fault.
func TestHarnessKubeletServesKubectl(t *testing.T) {
	t.Parallel()
	ctx, m, namespace := t.Context(), fleet.Member("m1"), fleet.NewNamespace(t)
	node, labels := namespace, map[string]string{"app": "web"}
	_, err := m.AddNode(ctx, node)
	harness.Must(t, err)
	t.Cleanup(func() { m.Kubectl().Must(t, "delete", "node", node) })
	_, err = m.RunPod(ctx, harness.NewPod(namespace, "web", node, labels))
	harness.Must(t, err)
	harness.Must(t, m.Expose(ctx, namespace, "web", labels))
	kubectl := m.Kubectl().In(namespace)
	log := m.Kubelet.Log(namespace, "web", harness.Container)
	log.Append("crashed")
	log.Restart()
	log.Append("one", "two")

	core := "/api/v1/namespaces/" + namespace
	for _, test := range []struct {
		name, stdin string
		args        []string
		code        int
		want        string
	}{
		{name: "hostname", args: []string{"exec", "web", "--", "hostname"}, want: `^web\n$`},
		{name: "exit code", args: []string{"exec", "web", "--", "sh", "-c", "echo $MEMBER; exit 3"}, code: 3, want: `^m1\n$`},
		{name: "stdin", stdin: "abc", args: []string{"exec", "-i", "web", "--", "cat"}, want: `^abc$`},
		{name: "logs", args: []string{"logs", "web"}, want: `^one\ntwo\n$`},
		{name: "tail", args: []string{"logs", "web", "--tail=1"}, want: `^two\n$`},
		{name: "previous", args: []string{"logs", "web", "--previous"}, want: `^crashed\n$`},
		{name: "debug", stdin: "echo in $CONTAINER\n", args: []string{"debug", "-i", "web", "-c", "probe", "--image=shell"}, want: `in probe\n`},
		{name: "pod proxy", args: []string{"get", "--raw", core + "/pods/web:81/proxy/a?b=c"}, want: `"member":"m1","pod":"web","port":81,.*"/a\?b=c"`},
		{name: "service proxy", args: []string{"get", "--raw", core + "/services/web:http/proxy/"}, want: `"pod":"web","port":8080`},
		{name: "node proxy", args: []string{"get", "--raw", "/api/v1/nodes/" + node + "/proxy/healthz"}, want: `^ok$`},
	} {
		t.Run(test.name, func(t *testing.T) {
			result := kubectl.WithStdin(test.stdin).Run(ctx, test.args...)
			if result.Code != test.code || !regexp.MustCompile(test.want).MatchString(result.Stdout) {
				t.Errorf("want exit code %d and %s, got %s", test.code, test.want, result)
			}
		})
	}

	// kubectl asks for a terminal only when it has one itself.
	t.Run("terminal", func(t *testing.T) {
		url := m.Client.CoreV1().RESTClient().Post().AbsPath(core, "pods/web/exec").
			VersionedParams(&corev1.PodExecOptions{Command: []string{"sh"}, Stdin: true, Stdout: true, TTY: true}, scheme.ParameterCodec).URL()
		executor, err := remotecommand.NewSPDYExecutor(m.Config, "POST", url)
		harness.Must(t, err)
		var out harness.Output
		stdin := strings.NewReader("test -t 0 && echo terminal-$MEMBER; exit\n")
		harness.Must(t, executor.StreamWithContext(ctx, remotecommand.StreamOptions{Stdin: stdin, Stdout: &out, Tty: true}))
		if !strings.Contains(out.String(), "terminal-m1") {
			t.Errorf("the shell had no terminal: %q", &out)
		}
	})

	t.Run("cp", func(t *testing.T) {
		dir, sent := t.TempDir(), bytes.Repeat([]byte("\x00\xff\n"), 100_000)
		harness.Must(t, os.WriteFile(filepath.Join(dir, "sent"), sent, 0o600))
		kubectl.Must(t, "cp", filepath.Join(dir, "sent"), "web:file")
		kubectl.Must(t, "cp", "web:file", filepath.Join(dir, "back"))
		if back, err := os.ReadFile(filepath.Join(dir, "back")); err != nil || !bytes.Equal(back, sent) {
			t.Errorf("%d of %d bytes came back: %v", len(back), len(sent), err)
		}
	})

	t.Run("port-forward", func(t *testing.T) {
		forward, err := kubectl.Start(ctx, "port-forward", "--address=127.0.0.1", "web", ":7")
		harness.Must(t, err)
		defer forward.Stop()
		out, err := forward.WaitFor(ctx, " -> 7")
		harness.Must(t, err)
		conn, err := net.Dial("tcp", strings.Fields(out)[2])
		harness.Must(t, err)
		defer conn.Close()
		_, err = io.WriteString(conn, "ping")
		harness.Must(t, err)
		if back, err := io.ReadAll(io.LimitReader(conn, 4)); string(back) != "ping" {
			t.Errorf("got %q back: %v", back, err)
		}
	})

	t.Run("auto-start", func(t *testing.T) {
		m.Kubelet.AutoStart(node)
		_, err := m.Client.CoreV1().Pods(namespace).Create(ctx, harness.NewPod(namespace, "late", node, nil), metav1.CreateOptions{})
		harness.Must(t, err)
		kubectl.Must(t, "wait", "--for=condition=Ready", "pod/late")
	})

	t.Run("logs follow until the pod is deleted", func(t *testing.T) {
		ctx, cancel := context.WithTimeout(ctx, harness.Timeout)
		defer cancel()
		follow, err := kubectl.Start(ctx, "logs", "-f", "web")
		harness.Must(t, err)
		_, err = follow.WaitFor(ctx, "two\n")
		harness.Must(t, err)
		log.Append("three")
		_, err = follow.WaitFor(ctx, "three\n")
		harness.Must(t, err)
		kubectl.Must(t, "delete", "pods", "--all")
		harness.Must(t, follow.Wait().Err())
	})
}
