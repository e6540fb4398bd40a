package server

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"
	genericserver "k8s.io/apiserver/pkg/server"

	"fleetlens.io/fleetlens/internal/config"
	"fleetlens.io/fleetlens/internal/fleet"
	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/source/kubeconfig"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// LocalOptions are the flags of a server for one person, whose members are the contexts of their kubeconfig.
type LocalOptions struct {
	Kubeconfig string
	Contexts   []string
	// Scopes are each NAME=GLOB[,GLOB...].
	Scopes   []string
	ReadOnly bool
	Port     int
	Limits   Limits
	// WriteKubeconfig is the file to write, and CurrentContext its current context.
	WriteKubeconfig, CurrentContext string
}

// NewLocalOptions returns the defaults.
func NewLocalOptions() *LocalOptions {
	return &LocalOptions{Limits: NewLimits(), CurrentContext: fleetv1alpha1.ScopeAll}
}

// AddFlags adds the flags.
func (o *LocalOptions) AddFlags(fs *pflag.FlagSet) {
	fs.StringVar(&o.Kubeconfig, "kubeconfig", o.Kubeconfig, "The kubeconfig to read. Without it, KUBECONFIG or ~/.kube/config is.")
	fs.StringSliceVar(&o.Contexts, "contexts", o.Contexts, "The contexts to use, as globs with * and ?. Without it, all are used.")
	fs.StringArrayVar(&o.Scopes, "scope", o.Scopes,
		"Add a scope, as NAME=GLOB[,GLOB...], of the members whose own name or context's name matches. May be repeated.")
	fs.BoolVar(&o.ReadOnly, "read-only", o.ReadOnly, "Refuse every write, exec, attach, port-forward and proxy.")
	fs.IntVar(&o.Port, "secure-port", o.Port, "The port to serve on, at 127.0.0.1. Without it, a free one is used.")
	fs.StringVar(&o.WriteKubeconfig, "write-kubeconfig", o.WriteKubeconfig,
		"Where to write the fleet's kubeconfig. Without it, that is ~/.kube/fleetlens, or a temporary file for a COMMAND.")
	o.Limits.AddFlags(fs)
}

// Validate returns what is wrong with the options.
func (o *LocalOptions) Validate() error {
	_, err := o.scopes()
	errs := append(o.Limits.Validate(), err)
	if o.Port < 0 || o.Port > 65535 {
		errs = append(errs, fmt.Errorf("--secure-port %d is not between 0 and 65535", o.Port))
	}
	return errors.Join(errs...)
}

func builtInContexts() []string {
	return []string{fleetv1alpha1.ScopeAll, fleetv1alpha1.ScopeQualified, fleetv1alpha1.ScopeView, kubeconfig.RootContext}
}

func (o *LocalOptions) scopes() (map[string]kubeconfig.Globs, error) {
	scopes := map[string]kubeconfig.Globs{}
	for _, scope := range o.Scopes {
		switch name, globs, _ := strings.Cut(scope, "="); {
		case globs == "":
			return nil, fmt.Errorf("--scope %q is not NAME=GLOB, such as prod='prod-*'", scope)
		case len(validation.IsDNS1123Label(name)) > 0:
			return nil, fmt.Errorf("--scope %q: the name must be at most 63 lower-case letters, digits and hyphens", scope)
		case slices.Contains(builtInContexts(), name):
			return nil, fmt.Errorf("--scope %q: %s is a built-in name", scope, name)
		default:
			scopes[name] = append(scopes[name], strings.Split(globs, ",")...)
		}
	}
	return scopes, nil
}

// LocalObserver is told what a local server does. Its methods are called one at a time.
type LocalObserver interface {
	// Contexts is called with each reading of the kubeconfig, once the fleet has its members.
	Contexts(contexts []kubeconfig.Context)
	// Problem is called with what goes wrong and does not end the server.
	Problem(err error)
}

// Local is a local server that has yet to be run.
type Local struct {
	*Config
	// File is the fleet's kubeconfig.
	File *kubeconfig.File

	scopes map[string]kubeconfig.Globs
	source *kubeconfig.Source
	first  *kubeconfig.Reading
}

// Complete reads the kubeconfig and opens the port. It contacts no member.
func (o *LocalOptions) Complete(ctx context.Context) (*Local, error) {
	scopes, err := o.scopes()
	if err != nil {
		return nil, err
	}
	if err := kubeconfig.CheckFree(ctx, o.WriteKubeconfig); err != nil {
		return nil, fmt.Errorf("%w: name another file with --write-kubeconfig", err)
	}
	l := &Local{scopes: scopes, File: &kubeconfig.File{Path: o.WriteKubeconfig, Current: o.CurrentContext}}
	l.source, l.first, err = kubeconfig.Open(kubeconfig.Options{
		Path: o.Kubeconfig, Ignore: o.WriteKubeconfig, Contexts: o.Contexts,
		Reserved: slices.AppendSeq(builtInContexts(), maps.Keys(scopes)),
	})
	if err != nil {
		return nil, err
	}
	for name, globs := range scopes {
		if len(membersMatching(l.first, globs)) == 0 {
			return nil, fmt.Errorf("--scope %s=%s matches none of the members: %s",
				name, strings.Join(globs, ","), strings.Join(membersMatching(l.first, kubeconfig.Globs{"*"}), ", "))
		}
	}
	f := fleet.New(fleet.Options{Ingester: o.Limits.ingest(), ReadOnly: o.ReadOnly})
	l.Config = &Config{Generic: newGeneric(o.Limits, f), Fleet: f, Proxy: o.Limits.Proxy}
	l.File.Root, err = serveOnLoopback(l.Generic, o.Port)
	return l, err
}

// Run serves for as long as use runs. It calls that once the server answers and its kubeconfig is written, with a
// context that ends with ctx, or if the server fails.
func (l *Local) Run(ctx context.Context, observer LocalObserver, use func(context.Context) error) (err error) {
	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	if err := l.apply(serving, l.first); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.File.Remove()) }()
	observer.Contexts(l.first.Contexts)
	var following sync.WaitGroup
	defer following.Wait()
	defer stop()
	following.Go(func() {
		l.source.Follow(serving, func(reading *kubeconfig.Reading) {
			if err := l.apply(serving, reading); err != nil {
				observer.Problem(err)
			}
			observer.Contexts(reading.Contexts)
		}, func(err error) { observer.Problem(fmt.Errorf("the members stay as they are: %w", err)) })
	})

	started, ended := make(chan struct{}), make(chan error, 1)
	l.Generic.AddPostStartHookOrDie("local-started", func(genericserver.PostStartHookContext) error {
		close(started)
		return nil
	})
	using, endUse := context.WithCancel(ctx)
	go func() {
		defer endUse()
		ended <- l.Config.Run(serving)
	}()
	select {
	case err := <-ended:
		return err
	case <-started:
	}
	err = use(using)
	stop()
	return errors.Join(err, <-ended)
}

// apply configures the fleet, and then writes its kubeconfig, so that no context comes before its scope.
func (l *Local) apply(ctx context.Context, reading *kubeconfig.Reading) error {
	conf := config.Fleet{Rules: []config.Rule{config.EverythingOnDemand()}}
	namespaces := map[string]string{}
	for _, c := range reading.Contexts {
		if c.Skipped == "" {
			conf.Members, namespaces[c.Member.Name] = append(conf.Members, c.Member), c.Namespace
		}
	}
	for name, globs := range l.scopes {
		// The name that no member has keeps a scope whose members have all left from selecting every other.
		targets, err := member.NewSelector(fleetv1alpha1.ClusterSelector{ClusterNames: append(membersMatching(reading, globs), "")})
		if err != nil {
			return err
		}
		conf.Scopes = append(conf.Scopes, config.Scope{Name: name, Targets: targets})
	}
	l.Fleet.Configure(ctx, conf)
	for _, scope := range l.Fleet.Scopes() {
		namespaces[scope.Name] = reading.Namespace
	}
	if err := l.File.Write(namespaces); err != nil {
		return fmt.Errorf("writing the fleet's kubeconfig: %w", err)
	}
	return nil
}

func membersMatching(reading *kubeconfig.Reading, globs kubeconfig.Globs) []string {
	var names []string
	for _, c := range reading.Contexts {
		if c.Skipped == "" && (globs.Match(c.Name) || globs.Match(c.Member.Name)) {
			names = append(names, c.Member.Name)
		}
	}
	return names
}
