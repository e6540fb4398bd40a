package api

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/tools/remotecommand"

	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

func TestKubectlConnectsToTheNamedMember(t *testing.T) {
	t.Parallel()
	s := fixture.NewSite(t)
	s.Plant(t, "m1", "m2")
	kubectl := admin.Kubectl("all").In(s.Namespace)
	noise := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // it never fails

	for _, m := range fleet.Members[:2] {
		for protocol, webSocket := range map[string]bool{"WebSocket": true, "SPDY": false} {
			t.Run(m.Name+" over "+protocol, func(t *testing.T) {
				kubectl, pod := fixture.KubectlOver(kubectl, webSocket), "web-0@"+m.Name
				script := kubectl.WithStdin("echo out-$MEMBER; echo err-$MEMBER >&2; exit 3\n")
				if got := script.Run(t.Context(), "exec", "-i", pod, "--", "sh"); got.Code != 3 || got.Stdout != "out-"+m.Name+"\n" || !strings.Contains(got.Stderr, "err-"+m.Name) {
					t.Errorf("want the command's exit code and both its streams, got %s", got)
				}

				sent, back := filepath.Join(t.TempDir(), "sent"), filepath.Join(t.TempDir(), "back")
				harness.Must(t, os.WriteFile(sent, noise, 0o600))
				kubectl.Must(t, "cp", sent, pod+":"+protocol)
				kubectl.Must(t, "cp", s.Namespace+"/"+pod+":"+protocol, back)
				if got, err := os.ReadFile(back); err != nil || !bytes.Equal(got, noise) {
					t.Errorf("cp brought back %d of %d bytes: %v", len(got), len(noise), err)
				}

				container := strings.ToLower(protocol)
				probe := kubectl.WithStdin("echo $CONTAINER-in-$MEMBER\n")
				fixture.WantKubectl(t, probe, "debug -i --image=shell --profile=general -c "+container+" "+pod, 0, container+"-in-"+m.Name)
				fixture.WantKubectl(t, probe, "attach -i -c "+container+" "+pod, 0, container+"-in-"+m.Name)

				fixture.WantForwardedTo(t, fixture.PortForward(t, kubectl, "svc/web@"+m.Name, 80), m.Name)
			})
		}
	}

	t.Run("debug node", func(t *testing.T) {
		fleet.Member("m2").Kubelet.AutoStart(s.Namespace)
		fixture.WantKubectl(t, kubectl.WithStdin("echo in-$MEMBER\n"), "debug -i --image=shell --profile=general node/"+s.Namespace+"@m2", 0, "in-m2")
		s.Stored(t, "m2")
	})

	t.Run("logs", func(t *testing.T) {
		fixture.WantKubectl(t, kubectl, "logs web-0@m2 --previous", 0, "crashed in m2.")
		fixture.WantKubectl(t, admin.Kubectl("qualified").In(s.Namespace), "logs -l app=web --prefix", 0,
			"[pod/web-0@m1/app] serving in m1.", "[pod/web-0@m2/app] serving in m2.")
		follow, err := admin.Kubectl("view").In(s.Namespace).Start(t.Context(), "logs", "-f", "deploy/web@m2", "-c", harness.Container)
		harness.Must(t, err)
		defer follow.Stop()
		_, err = follow.WaitFor(t.Context(), "serving in m2.\n")
		harness.Must(t, err)
		log := fleet.Member("m2").Kubelet.Log(s.Namespace, "web-0", harness.Container)
		log.Append("a later line")
		_, err = follow.WaitFor(t.Context(), "a later line\n")
		harness.Must(t, err)
		log.Restart()
		harness.Must(t, follow.Wait().Err())
	})

	t.Run("a read-only scope refuses all but logs", func(t *testing.T) {
		view := admin.Kubectl("view").In(s.Namespace)
		for _, command := range []string{"exec web-0@m2 -- true", "attach web-0@m2", "port-forward web-0@m2 :80"} {
			fixture.WantKubectl(t, view, command, 1, `scope "view" is read-only`)
		}
		if _, err := admin.Client("view").CoreV1().Pods(s.Namespace).ProxyGet("", "web-0@m2", "", "/a", nil).DoRaw(t.Context()); !apierrors.IsForbidden(err) {
			t.Errorf("want the proxy refused, got %v", err)
		}
	})

	t.Run("proxy", func(t *testing.T) {
		core, client := "/api/v1/namespaces/"+s.Namespace, admin.Client("all").CoreV1().RESTClient()
		for path, want := range map[string]harness.Reply{
			core + "/pods/web-0@m2:81/proxy/a/b?c=d@m1":       {Pod: "web-0", Port: 81, Method: http.MethodPost, URI: "/a/b?c=d%40m1", Body: "web@m1"},
			core + "/pods/http:web-0:82@m2/proxy/dir/":        {Pod: "web-0", Port: 82, Method: http.MethodDelete, URI: "/dir/"},
			core + "/pods/web-0@m2/proxy":                     {Pod: "web-0", Port: 80, Method: http.MethodGet, URI: "/"},
			core + "/services/web@m2:http/proxy/":             {Pod: "web-0", Port: 8080, Method: http.MethodPut, URI: "/", Body: "{"},
			"/api/v1/nodes/" + s.Namespace + "@m2/proxy/pods": {Method: http.MethodGet, URI: "/pods"},
		} {
			body, err := client.Verb(want.Method).RequestURI(path).Body([]byte(want.Body)).DoRaw(t.Context())
			var got harness.Reply
			if err != nil || json.Unmarshal(body, &got) != nil {
				t.Errorf("%s: %v: %s", path, err, body)
				continue
			}
			if want.Member, got.Header = "m2", nil; fixture.JSON(t, got) != fixture.JSON(t, want) {
				t.Errorf("%s: want %+v, got %+v", path, want, got)
			}
		}
	})
}

// kubectl falls back to SPDY without a word, so it cannot show that WebSocket works.
func TestKubectlLibraryStreamsWithoutFallback(t *testing.T) {
	t.Parallel()
	s, config := fixture.NewSite(t), admin.Config("all")
	member := slices.MaxFunc(fleet.Members, func(a, b *harness.Member) int { return strings.Compare(a.Version, b.Version) }).Name
	s.Plant(t, member)
	subresource := func(name string) *rest.Request {
		return admin.Client("all").CoreV1().RESTClient().Post().Namespace(s.Namespace).Resource("pods").Name("web-0").SubResource(name)
	}
	ctx, cancel := context.WithTimeout(t.Context(), harness.Timeout)
	defer cancel()

	shell := subresource("exec").VersionedParams(&corev1.PodExecOptions{Command: []string{"sh"}, Stdin: true, Stdout: true, TTY: true}, scheme.ParameterCodec).URL()
	webSocket, err := remotecommand.NewWebSocketExecutor(config, http.MethodGet, shell.String())
	harness.Must(t, err)
	spdy, err := remotecommand.NewSPDYExecutor(config, http.MethodPost, shell)
	harness.Must(t, err)
	for protocol, executor := range map[string]remotecommand.Executor{"WebSocket": webSocket, "SPDY": spdy} {
		var out harness.Output
		stdin, keyboard := io.Pipe()
		go func() { // after the prompt, as a person types: input that is sent as the streams open can be lost on a busy machine
			for out.String() == "" && ctx.Err() == nil {
				time.Sleep(10 * time.Millisecond)
			}
			_, _ = io.WriteString(keyboard, "test -t 0 && echo terminal-$MEMBER; exit\n")
		}()
		err := executor.StreamWithContext(ctx, remotecommand.StreamOptions{Stdin: stdin, Stdout: &out, Tty: true})
		stdin.Close()
		if err != nil || !strings.Contains(out.String(), "terminal-"+member) {
			t.Errorf("want a terminal over %s, got %q, %v", protocol, &out, err)
		}
	}

	dialer, err := portforward.NewSPDYOverWebsocketDialer(subresource("portforward").URL(), config)
	harness.Must(t, err)
	ready, ended := make(chan struct{}), make(chan error, 1)
	forwarder, err := portforward.NewOnAddresses(dialer, []string{"127.0.0.1"}, []string{":80"}, ctx.Done(), ready, io.Discard, io.Discard)
	harness.Must(t, err)
	go func() { ended <- forwarder.ForwardPorts() }()
	select {
	case err := <-ended:
		t.Fatalf("port-forward over WebSocket ended: %v", err)
	case <-ready:
	}
	ports, err := forwarder.GetPorts()
	harness.Must(t, err)
	fixture.WantForwardedTo(t, net.JoinHostPort("127.0.0.1", strconv.Itoa(int(ports[0].Local))), member)
}
