// Command mcp starts the demo's fleet with its past, and runs the tests in ui/mcp against it. They are there because
// their client is an npm package. Its arguments go to Playwright. Run it from the repository's root, as make test-mcp does.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"

	"k8s.io/client-go/rest"

	"fleetlens.io/fleetlens/hack/demo/sample"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
	"fleetlens.io/fleetlens/test/harness"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	fleet, err := harness.Start(ctx, sample.Options())
	if err == nil {
		if err = test(ctx, fleet); err != nil {
			fleet.KeepLogs()
			err = fmt.Errorf("%w\nlogs are in %s", err, fleet.Dir)
		}
		err = errors.Join(err, fleet.Close())
	}
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func test(ctx context.Context, fleet *harness.Fleet) error {
	story, err := sample.Play(ctx, fleet)
	if err != nil {
		return err
	}
	if err := writeKubeconfigs(ctx, fleet, story.Admin); err != nil {
		return err
	}
	binary, err := fleet.Server.Binary(ctx)
	if err != nil {
		return err
	}
	handler, err := controls(fleet, story.Admin)
	if err != nil {
		return err
	}
	control := httptest.NewServer(handler)
	defer control.Close()
	// ui/mcp/assistant.ts reads this.
	description, err := json.Marshal(map[string]string{"fleetlens": binary, "kubectl": fleet.Host.Kubectl().Program(), "folder": fleet.Dir, "control": control.URL})
	if err != nil {
		return err
	}
	playwright := exec.CommandContext(ctx, "node_modules/.bin/playwright", append([]string{"test", "--config=mcp"}, os.Args[1:]...)...)
	playwright.Dir, playwright.Stdout, playwright.Stderr = "ui", os.Stdout, os.Stderr
	playwright.Env = append(os.Environ(), "FLEETLENS_FLEET="+string(description))
	return playwright.Run()
}

// writeKubeconfigs writes host.yaml, with a context for each user and scope, and members.yaml, which knows of no host.
func writeKubeconfigs(ctx context.Context, fleet *harness.Fleet, admin *harness.User) error {
	junior, writer := fleet.User("junior"), fleet.User("writer")
	for user, scope := range map[*harness.User]string{junior: "view", writer: "all"} {
		_, err := fleet.Host.Grant(ctx, harness.UserSubject(user.Name), "", harness.Rule("create", searchv1alpha1.GroupName, "queries"),
			harness.Rule("list", searchv1alpha1.GroupName, "members"), harness.Rule("get", searchv1alpha1.GroupName, "proxying/proxy", scope))
		if err != nil {
			return err
		}
	}
	if _, err := junior.Allow(ctx, fleet.Member("m1"), "default", harness.Rule("get,list,watch", "", "pods")); err != nil {
		return err
	}
	members := map[string]*rest.Config{}
	for _, m := range fleet.Members {
		members[m.Name] = rest.CopyConfig(m.Config)
		members[m.Name].Host = m.Relay.URL()
	}
	return errors.Join(
		harness.WriteKubeconfig(filepath.Join(fleet.Dir, "members.yaml"), "m1", members),
		harness.WriteKubeconfig(filepath.Join(fleet.Dir, "host.yaml"), "host", map[string]*rest.Config{
			"host": admin.HostConfig(), "all": admin.Config("all"), "m1": admin.Config("m1"), "pair": admin.Config("pair"), "pair-view": admin.Config("pair-view"),
			"second": admin.Config("second"), "junior": junior.HostConfig(), "writer": writer.Config("all"),
		}),
	)
}

// controls cuts m3 off and brings it back. Any other request goes to the host as the administrator, so that a test can
// stand in between without TLS.
func controls(fleet *harness.Fleet, admin *harness.User) (http.Handler, error) {
	host, err := url.Parse(admin.HostConfig().Host)
	if err != nil {
		return nil, err
	}
	toHost, mux, relay := httputil.NewSingleHostReverseProxy(host), http.NewServeMux(), fleet.Member("m3").Relay
	mux.Handle("/", toHost)
	mux.HandleFunc("POST /m3/stop", func(http.ResponseWriter, *http.Request) { relay.Stop() })
	mux.HandleFunc("POST /m3/start", func(w http.ResponseWriter, _ *http.Request) {
		if err := relay.Heal(); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	})
	toHost.Transport, err = rest.TransportFor(admin.HostConfig())
	return mux, err
}
