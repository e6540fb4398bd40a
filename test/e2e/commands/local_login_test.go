package commands

import (
	"context"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

func TestLocalRenewsExpiringCredentials(t *testing.T) {
	t.Parallel()
	m1, m2, user := fleet.Member("m1"), fleet.Member("m2"), harness.UniqueName(t)
	l := fixture.NewLaptop(t, fixture.Contexts("m1", "m2"))
	l.UsePlugin("m1", clientcmdapi.IfAvailableExecInteractiveMode, "cat certificate")
	l.UsePlugin("m2", clientcmdapi.NeverExecInteractiveMode, "cat token")
	l.Issue("certificate", m1.ConfigAs(user+"-old"), time.Now())
	l.Issue("token", m2.ImpersonatorConfig(), time.Now())
	l.Serve(nil)
	becomes := func(scope, name string) {
		harness.Eventually(t, func(context.Context) error {
			return fixture.Lacks(l.Kubectl("--context", scope, "auth", "whoami").String(), name)
		})
	}
	becomes("m1", user+"-old")
	becomes("m2", harness.ImpersonatorUser)

	l.Issue("certificate", m1.ConfigAs(user+"-new"), time.Now().Add(time.Hour))
	l.Issue("token", m2.ConfigAs(user+"-other"), time.Now().Add(time.Hour))
	becomes("m1", user+"-new")
	becomes("m2", user+"-other")
}

func TestLocalIsNotHeldUpByLoginsOrDeadContexts(t *testing.T) {
	t.Parallel()
	silent, err := net.Listen("tcp", "127.0.0.1:0") // takes connections, and never answers
	harness.Must(t, err)
	t.Cleanup(func() { silent.Close() })
	contexts := fixture.Contexts("m1", "m2", "m3")
	for i := range 46 {
		contexts[fmt.Sprint("dead-", i)] = &rest.Config{Host: fmt.Sprintf("https://%s/%d", silent.Addr(), i), BearerToken: "unused"}
	}
	contexts["prompting"] = &rest.Config{Host: "https://" + silent.Addr().String()}
	l := fixture.NewLaptop(t, contexts)
	l.UsePlugin("m2", clientcmdapi.IfAvailableExecInteractiveMode, "until test -e m2.json; do sleep 0.2; done; cat m2.json")
	l.UsePlugin("m3", clientcmdapi.IfAvailableExecInteractiveMode, "cat m3.json || { echo 'the session has expired' >&2; exit 3; }")
	l.UsePlugin("prompting", clientcmdapi.AlwaysExecInteractiveMode, "read -r password")
	p := l.Serve(nil)

	if result := l.WaitForObjects("all", "in-m1@m1"); !strings.Contains(result.Stderr, "Warning: cluster dead-0 is left out") {
		t.Errorf("a partial answer does not say so: %s", result)
	}
	p.WaitFor("cluster prompting is not ready: it needs an interactive login",
		"the session has expired", "cluster m3 is not ready: its credential plugin failed", "exit code 3")
	l.Issue("m3.json", fleet.Member("m3").Config, time.Now().Add(time.Hour))
	p.WaitFor("cluster m2 is not ready: its credential plugin", "may be waiting for you to log in")
	l.Issue("m2.json", fleet.Member("m2").Config, time.Now().Add(time.Hour))
	p.WaitFor("cluster m2 is ready", "cluster m3 is ready")
	l.WaitForObjects("all", "in-m1@m1", "in-m2@m2", "in-m3@m3")

	harness.Must(t, p.Process.Signal(os.Interrupt))
	if code := p.ExitCode(); code != 0 {
		t.Errorf("exit code %d after Ctrl-C", code)
	}
}
