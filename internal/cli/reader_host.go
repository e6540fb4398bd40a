package cli

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"fleetlens.io/fleetlens/internal/cli/report"
	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/server"
	"fleetlens.io/fleetlens/internal/source/kubeconfig"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// How long the current context has to say whether it is a host.
const (
	// hostPatience is its server's time, and loginPatience includes its credential plugin, when other contexts wait.
	hostPatience, loginPatience = 3 * time.Second, 15 * time.Second
	// lonePatience is its server's time when there is nothing else to ask.
	lonePatience = 10 * time.Second
)

var errSilent = errors.New("it does not answer")

// usesContexts reports whether a command reads the kubeconfig's contexts themselves, and not a fleet that one leads to.
// A host that is down must stay an error: its fleet is not the kubeconfig's.
func (r *reader) usesContexts(ctx context.Context, flags *pflag.FlagSet) (bool, error) {
	current, err := r.contextsPlace()
	if err != nil {
		return false, err
	}
	override := overridingFlag(flags)
	switch asked := len(r.options.Contexts) > 0 || r.options.Config != ""; {
	case current.at != nil && asked:
		return false, onlyInThePresent("--contexts or --config", current.at)
	case current.at != nil:
		return false, nil
	case len(r.options.Contexts) > 0 && *r.Context != "":
		return false, errors.New("pass --context or --contexts, not both")
	case asked && override != "":
		return false, fmt.Errorf("--%s does not go with --contexts or --config: each context is used as the kubeconfig has it", override)
	case asked || override != "":
		return asked, nil
	}
	loaded, err := r.ToRawKubeConfigLoader().RawConfig()
	if err != nil {
		return false, err
	}
	if len(loaded.Contexts) > 0 && *r.Context+loaded.CurrentContext == "" {
		return true, nil
	}
	alone := *r.Context != "" || len(loaded.Contexts) == 1
	root, scope, err := r.root()
	switch {
	case r.wantsHost:
		return false, nil
	case len(loaded.Contexts) == 0: // in a pod, the cluster is the host. Elsewhere the error should name the kubeconfig.
		return err == nil && root.Host == "http://localhost:8080", nil
	case err != nil:
		return !alone, nil
	case scope != "":
		return false, nil
	}
	known := knownHost(root.Host)
	if known.isRemembered() || hasScopeOf(&loaded, root.Host) {
		isHost, err := known.ask(ctx, root, hostPatience)
		return err == nil && !isHost, nil
	} else if alone {
		isHost, err := known.ask(ctx, root, cmp.Or(r.options.Wait, root.Timeout, lonePatience))
		return err == nil && !isHost, silenceOf(root, err)
	}
	settings, err := kubeconfig.LoadSettings("")
	if err != nil {
		return false, err
	}
	if len(settings.Contexts) > 0 && !settings.Contexts.Match(loaded.CurrentContext) {
		return true, nil
	}
	began, patience := time.Now(), min(loginPatience, cmp.Or(r.options.Wait/2, loginPatience))
	isHost, err := known.askBriefly(ctx, root, patience)
	r.options.Wait = max(r.options.Wait-time.Since(began), r.options.Wait/2)
	if err != nil && ctx.Err() == nil {
		r.Partial()
		fmt.Fprintln(r.ErrOut, report.Plain(fmt.Sprintf("Warning: context %q has not said whether it leads to a fleet: %v", loaded.CurrentContext, err)))
	}
	return !isHost, ctx.Err()
}

// silenceOf passes on only the error that a command would wait for again. Others it meets, and explains, itself.
func silenceOf(host *rest.Config, err error) error {
	if errors.Is(err, errSilent) {
		return fmt.Errorf("%s: %w\nRun fleetlens doctor to find the cause", host.Host, errSilent)
	}
	return nil
}

// overridingFlag returns a flag that was passed and changes whom a context reaches, or as whom.
func overridingFlag(flags *pflag.FlagSet) (name string) {
	flags.Visit(func(f *pflag.Flag) {
		if isConnectionFlag(f) && !slices.Contains([]string{"kubeconfig", "context", "cache-dir", "request-timeout", "disable-compression"}, f.Name) {
			name = f.Name
		}
	})
	return name
}

func hasScopeOf(config *clientcmdapi.Config, host string) bool {
	for _, cluster := range config.Clusters {
		if strings.HasPrefix(cluster.Server, strings.TrimSuffix(host, "/")+"/apis/"+searchv1alpha1.GroupName+"/") {
			return true
		}
	}
	return false
}

// hostMark is the path of an empty file that exists while an address is known to be a host's. It is "" for a user
// without a cache folder.
type hostMark string

func knownHost(address string) hostMark {
	return hostMark(server.CacheFolder(filepath.Join("hosts", fmt.Sprintf("%x", sha256.Sum256([]byte(address))))))
}

func (m hostMark) isRemembered() bool {
	_, err := os.Stat(string(m))
	return err == nil
}

// ask asks a cluster whether Fleetlens is installed in it, working or not, and remembers the answer if it can.
// The patience counts from the end of the credential plugin.
func (m hostMark) ask(ctx context.Context, config *rest.Config, patience time.Duration) (isHost bool, _ error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	config.Timeout = time.Hour // or the client's default would cut a login short
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return member.RoundTripper(func(req *http.Request) (*http.Response, error) {
			time.AfterFunc(patience, func() { cancel(errSilent) })
			return next.RoundTrip(req)
		})
	})
	client, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return false, err
	}
	var list metav1.APIGroupList
	if err := client.RESTClient().Get().AbsPath("/apis").MaxRetries(0).Do(ctx).Into(&list); err != nil {
		if request, is := errors.AsType[*url.Error](err); is {
			err = request.Err
		}
		return false, cmp.Or(context.Cause(ctx), err)
	}
	isHost = slices.ContainsFunc(list.Groups, func(g metav1.APIGroup) bool {
		return g.Name == searchv1alpha1.GroupName || g.Name == fleetv1alpha1.GroupName
	})
	if !isHost {
		_ = os.Remove(string(m))
	} else if m != "" && os.MkdirAll(filepath.Dir(string(m)), 0o700) == nil {
		_ = os.WriteFile(string(m), nil, 0o600)
	}
	return isHost, nil
}

// askBriefly is ask for a context that others wait for, with a limit on its credential plugin too.
func (m hostMark) askBriefly(ctx context.Context, config *rest.Config, patience time.Duration) (isHost bool, _ error) {
	if plugin := config.ExecProvider; plugin != nil && plugin.InteractiveMode == clientcmdapi.AlwaysExecInteractiveMode {
		return m.ask(ctx, config, hostPatience)
	} else if plugin != nil {
		plugin.StdinUnavailable = true // with a member's settings, client-go runs the plugin once for both
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var found bool
	ended := make(chan error, 1) // a credential plugin does not end with ctx
	go func() {
		var err error
		found, err = m.ask(ctx, config, hostPatience)
		ended <- err
	}()
	select {
	case err := <-ended:
		return found, err
	case <-ctx.Done():
		return false, errSilent
	}
}
