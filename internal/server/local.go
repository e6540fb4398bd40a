package server

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"fleetlens.io/fleetlens/internal/config"
	"fleetlens.io/fleetlens/internal/fleet"
	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/source/kubeconfig"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// LocalObserver is told what a local server does, from several goroutines.
type LocalObserver interface {
	// Read is called with each reading of the kubeconfig, before any request is answered by it.
	Read(*kubeconfig.Reading)
	// Problem is called with what goes wrong and does not end the server.
	Problem(err error)
	// These are those of fleet.Personal.
	Waiting(bool)
	Partial()
	PartialDiscovery()
}

// Local is a local server that has yet to be run.
type Local struct {
	*Config
	// File is the fleet's kubeconfig, which is written only if it has a path.
	File *kubeconfig.File
	// First is the kubeconfig as it was at the start.
	First *kubeconfig.Reading

	forCommand bool
	readOnly   bool
	observer   LocalObserver
	scopes     map[string]kubeconfig.Globs
	source     *kubeconfig.Source
}

// Complete reads the kubeconfig and opens the port. It contacts no member.
func (o *LocalOptions) Complete(ctx context.Context, observer LocalObserver) (*Local, error) {
	if o.WriteKubeconfig != "" {
		if err := kubeconfig.CheckFree(ctx, o.WriteKubeconfig); err != nil {
			return nil, fmt.Errorf("%w: name another file with --write-kubeconfig", err)
		}
	}
	l := &Local{File: &kubeconfig.File{Path: o.WriteKubeconfig, Current: o.CurrentContext}, forCommand: o.ForCommand, readOnly: o.ReadOnly, observer: observer}
	if err := l.open(o); err != nil {
		return nil, err
	}
	recorder := o.History.recorder(observer.Problem)
	f := fleet.New(fleet.Options{Ingester: o.Limits.ingest(recorder), ReadOnly: o.ReadOnly, Personal: &fleet.Personal{
		Wait: o.Wait, DiscoveryFolder: CacheFolder("discovery"),
		Waiting: observer.Waiting, Partial: observer.Partial, PartialDiscovery: observer.PartialDiscovery,
	}})
	l.Config = &Config{Generic: newGeneric(o.Limits, f), Fleet: f, Proxy: o.Limits.Proxy, history: recorder}
	l.Generic.RequestTimeout += o.Wait
	if o.ForCommand {
		l.minGarbage = commandGarbage
	}
	var err error
	l.File.Root, err = serveOnLoopback(l.Generic, o.Port)
	return l, err
}

func (l *Local) open(o *LocalOptions) error {
	flagged, err := o.scopes()
	if err != nil {
		return err
	}
	settings, err := kubeconfig.LoadSettings(o.Config)
	if err != nil {
		return err
	}
	l.scopes = map[string]kubeconfig.Globs{}
	maps.Copy(l.scopes, settings.Scopes)
	maps.Copy(l.scopes, flagged)
	l.source, l.First, err = kubeconfig.Open(kubeconfig.Options{
		Path: o.Kubeconfig, Loaded: o.Loaded, Ignore: o.WriteKubeconfig, Contexts: o.Contexts, Settings: settings, Asleep: o.ForCommand && o.History.Dir == "",
		Reserved: slices.AppendSeq(kubeconfig.BuiltInNames(), maps.Keys(l.scopes)),
	})
	if err != nil {
		return err
	}
	for name, globs := range flagged {
		if len(membersMatching(l.First, globs)) == 0 {
			return fmt.Errorf("--scope %s=%s matches none of the members: %s",
				name, strings.Join(globs, ","), strings.Join(membersMatching(l.First, kubeconfig.Globs{"*"}), ", "))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(l.scopes)) {
		for _, glob := range l.scopes[name] {
			if !strings.ContainsAny(glob, "*?") && len(membersMatching(l.First, kubeconfig.Globs{glob})) == 0 {
				l.First.Notes = append(l.First.Notes, fmt.Sprintf("scope %s lacks %q, which is none of the members", name, glob))
			}
		}
	}
	return nil
}

// Fingerprint is equal for servers that start with the same members and scopes, and so have the same discovery.
func (l *Local) Fingerprint() string {
	hash := sha256.New()
	fmt.Fprintln(hash, l.readOnly, l.scopes)
	for _, c := range l.First.Contexts {
		fmt.Fprintf(hash, "%q%q%q", c.Name, c.Member.Name, c.Member.Target)
	}
	return fmt.Sprintf("%x", hash.Sum(nil)[:16])
}

// Run serves for as long as use runs. It calls that once the fleet's kubeconfig is written, with a context that ends
// with ctx, or if the server fails. The port is open by then, and a request to it waits for the server to start.
func (l *Local) Run(ctx context.Context, use func(context.Context) error) (err error) {
	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	if err := l.apply(serving, l.First); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.File.Remove()) }()
	var following sync.WaitGroup
	defer following.Wait()
	defer stop()
	following.Go(func() {
		l.source.Follow(serving, func(reading *kubeconfig.Reading) {
			if err := l.apply(serving, reading); err != nil {
				l.observer.Problem(err)
			}
		}, func(err error) { l.observer.Problem(fmt.Errorf("the members stay as they are: %w", err)) })
	})

	ended := make(chan error, 1)
	using, endUse := context.WithCancel(ctx)
	listener := l.Generic.SecureServing.Listener
	go func() {
		defer endUse()
		defer listener.Close()
		ended <- l.Config.Run(serving)
	}()
	err = use(using)
	if l.forCommand && l.history == nil && len(ended) == 0 {
		return err
	}
	stop()
	return errors.Join(err, <-ended)
}

// apply configures the fleet, and then writes its kubeconfig, so that no context comes before its scope.
func (l *Local) apply(ctx context.Context, reading *kubeconfig.Reading) error {
	conf := config.Fleet{Rules: []config.Rule{config.EverythingOnDemand()}, Aliases: map[string]string{}}
	namespaces := map[string]string{}
	for _, c := range reading.Contexts {
		if c.Skipped == "" {
			conf.Members, namespaces[c.Member.Name] = append(conf.Members, c.Member), c.Namespace
		} else if c.Alias != "" {
			conf.Aliases[c.Alias], namespaces[c.Alias] = c.SameAs, c.Namespace
		}
	}
	if l.history != nil {
		conf.Rules = append(conf.Rules, config.WorthRecording(conf.Members)...)
	}
	for name, globs := range l.scopes {
		// The name that no member has keeps a scope whose members have all left from selecting every other.
		targets, err := member.NewSelector(fleetv1alpha1.ClusterSelector{ClusterNames: append(membersMatching(reading, globs), "")})
		if err != nil {
			return err
		}
		conf.Scopes = append(conf.Scopes, config.Scope{Name: name, Targets: targets})
	}
	l.observer.Read(reading)
	l.Fleet.Configure(ctx, conf)
	for _, scope := range l.Fleet.Scopes() {
		namespaces[scope.Name] = reading.Namespace
	}
	if l.File.Path == "" {
		return nil
	}
	if err := l.File.Write(namespaces); err != nil {
		return fmt.Errorf("writing the fleet's kubeconfig: %w", err)
	}
	return nil
}

// membersMatching returns the members whose own name matches, or that of any of their contexts.
func membersMatching(reading *kubeconfig.Reading, globs kubeconfig.Globs) []string {
	var names []string
	for _, c := range reading.Contexts {
		if name := cmp.Or(c.Member.Name, c.SameAs); name != "" && (globs.Match(c.Name) || globs.Match(name)) && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}
