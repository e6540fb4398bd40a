package server

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/spf13/pflag"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"fleetlens.io/fleetlens/internal/source/kubeconfig"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// LocalOptions are the flags of a server for one person, whose members are the contexts of their kubeconfig.
type LocalOptions struct {
	Kubeconfig string
	// Loaded is the kubeconfig, if it has been read already.
	Loaded *clientcmdapi.Config
	// Config is the configuration file, if it is not the usual one.
	Config   string
	Contexts []string
	// Scopes are each NAME=GLOB[,GLOB...].
	Scopes   []string
	Wait     time.Duration
	ReadOnly bool
	Port     int
	Limits   Limits
	History  HistoryOptions
	// WriteKubeconfig is the file to write, if any, and CurrentContext its current context.
	WriteKubeconfig, CurrentContext string
	// ForCommand is set for a server that lasts for one command. It contacts only the members that requests pick, and
	// has no requests to finish at its end.
	ForCommand bool
}

// NewLocalOptions returns the defaults.
func NewLocalOptions() *LocalOptions {
	return &LocalOptions{Limits: NewLimits(), History: NewHistoryOptions(), CurrentContext: fleetv1alpha1.ScopeAll}
}

// AddMemberFlags adds the flags that say which contexts to use, and how long to wait for them.
func (o *LocalOptions) AddMemberFlags(fs *pflag.FlagSet) {
	fs.StringSliceVar(&o.Contexts, "contexts", o.Contexts, "The contexts of your kubeconfig to use, as globs with * and ?. Without it, all are used.")
	fs.StringVar(&o.Config, "config", o.Config, "The file with contexts, names, labels and scopes. Without it, that is fleetlens/config.yaml in your configuration folder.")
	fs.DurationVar(&o.Wait, "wait", o.Wait, "The longest to wait for a context to log in and connect, and for its lists. Without it, for as long as it makes progress.")
}

// AddFlags adds all the flags.
func (o *LocalOptions) AddFlags(fs *pflag.FlagSet) {
	fs.StringVar(&o.Kubeconfig, "kubeconfig", o.Kubeconfig, "The kubeconfig to read. Without it, KUBECONFIG or ~/.kube/config is.")
	o.AddMemberFlags(fs)
	fs.StringArrayVar(&o.Scopes, "scope", o.Scopes,
		"Add a scope, as NAME=GLOB[,GLOB...], of the members whose own name or context's name matches. May be repeated.")
	fs.BoolVar(&o.ReadOnly, "read-only", o.ReadOnly, "Refuse every write, exec, attach, port-forward and proxy.")
	fs.IntVar(&o.Port, "secure-port", o.Port, "The port to serve on, at 127.0.0.1. Without it, a free one is used.")
	fs.StringVar(&o.WriteKubeconfig, "write-kubeconfig", o.WriteKubeconfig,
		"Where to write the fleet's kubeconfig. Without it, that is ~/.kube/fleetlens, or a temporary file for a COMMAND.")
	o.History.AddFlags(fs)
	o.Limits.AddFlags(fs)
	fs.Lookup("on-demand-memory").Usage += " Without the flag, it is raised to a quarter of this machine's memory."
}

// FitToMachine raises the cache's size to a quarter of the machine's memory, or of the container's.
func (o *LocalOptions) FitToMachine() {
	if bytes, err := memlimit.ApplyFallback(memlimit.FromCgroup, memlimit.FromSystem)(); err == nil {
		const mebibyte = 1 << 20
		o.Limits.OnDemandMemory.Quantity.Set(max(o.Limits.OnDemandMemory.Value(), int64(bytes/4/mebibyte*mebibyte)))
	}
}

// Validate returns what is wrong with the options.
func (o *LocalOptions) Validate() error {
	_, err := o.scopes()
	errs := append(append(o.Limits.Validate(), o.History.Validate()...), err)
	if o.Port < 0 || o.Port > 65535 {
		errs = append(errs, fmt.Errorf("--secure-port %d is not between 0 and 65535", o.Port))
	}
	if o.Wait < 0 {
		errs = append(errs, errors.New("--wait must not be negative"))
	}
	return errors.Join(errs...)
}

func (o *LocalOptions) scopes() (map[string]kubeconfig.Globs, error) {
	scopes := map[string]kubeconfig.Globs{}
	for _, scope := range o.Scopes {
		name, globs, _ := strings.Cut(scope, "=")
		if globs == "" {
			return nil, fmt.Errorf("--scope %q is not NAME=GLOB, such as prod='prod-*'", scope)
		} else if err := kubeconfig.CheckName(name); err != nil {
			return nil, fmt.Errorf("--scope %q: %w", scope, err)
		}
		scopes[name] = append(scopes[name], strings.Split(globs, ",")...)
	}
	return scopes, nil
}

// CacheFolder returns a path for what is kept between runs, or "" if the user has no place for it.
func CacheFolder(name string) string {
	folder, err := os.UserCacheDir()
	if err != nil {
		return ""
	}
	return filepath.Join(folder, "fleetlens", name)
}
