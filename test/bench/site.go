package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
	"fleetlens.io/fleetlens/test/harness"
)

// readers is the group that may use the scope, and read and patch pods in the members.
const readers = "readers"

// shape says what members a site has.
type shape struct {
	members, pods int // pods is for each member
	generated     bool
	// indexed keeps the site from the cases that cache its pods.
	indexed bool
	// history keeps the site for the case of that name, and tells its two apart.
	history recording
	// distinct has generated members serve pods that all differ.
	distinct bool
	// podNodes has generated members serve the nodes that their pods run on, as whole objects.
	podNodes bool
	// delay is how long a generated member takes to start each answer.
	delay time.Duration
}

func (s shape) total() int { return s.members * s.pods }

func (s shape) String() string {
	kind := "real"
	if s.generated {
		kind = "generated"
	}
	text := fmt.Sprintf("%d %s × %s", s.members, kind, count(s.pods))
	if s.distinct {
		text += " distinct"
	}
	return text
}

func memberName(index int) string { return fmt.Sprint("m", index+1) }

// site is a host, a server and members.
type site struct {
	shape
	fleet  *harness.Fleet
	server *client
	settle time.Duration
	// synced is what the server's latest sync cost, or nil while it has no members.
	synced *usage
	// changes counts the changes that cases have made to pods.
	changes int

	// These are for real members.
	direct  []*client
	karmada *karmada // nil without -karmada

	fakes []*generatedMember
}

// site returns the running site of a shape, or starts one whose server has no members yet.
func (b *bench) site(ctx context.Context, shape shape) (*site, error) {
	if s := b.sites[shape]; s != nil {
		return s, nil
	}
	log.Print("starting ", shape)
	options := harness.Options{Members: shape.members, NoJoin: true, NoAgentRelays: true}
	if shape.generated {
		options.Members = -1
	}
	fleet, err := harness.Start(ctx, options)
	if err != nil {
		return nil, err
	}
	s := &site{shape: shape, fleet: fleet, settle: b.settle}
	if err := s.prepare(ctx, b.karmadaDir); err != nil {
		return nil, errors.Join(err, s.close())
	}
	b.sites[shape] = s
	return s, nil
}

func (s *site) prepare(ctx context.Context, karmadaDir string) (err error) {
	host := s.fleet.Host
	if _, err := host.Grant(ctx, harness.GroupSubject(readers), "", harness.Rule("*", searchv1alpha1.GroupName, "proxying/proxy")); err != nil {
		return err
	}
	if err := host.CreateRegistry(ctx, "pods", harness.Kinds("v1", "Pod")...); err != nil {
		return err
	}
	if s.server, err = s.caller("bench"); err != nil {
		return err
	}
	if s.generated {
		for i := range s.members {
			s.fakes = append(s.fakes, startGeneratedMember(i, s.shape, host.CA))
		}
		return nil
	}
	if err := s.seed(ctx); err != nil || karmadaDir == "" {
		return err
	}
	s.karmada, err = newKarmada(ctx, s, karmadaDir)
	return err
}

// caller returns a client for the server's own port.
func (s *site) caller(name string) (*client, error) {
	return newClient(s.fleet.User(name, readers).DirectConfig("all"))
}

func (s *site) process() process { return process(s.fleet.Server.PID()) }

// sync gives the server its members, unless it has them, and notes what that cost.
func (s *site) sync(ctx context.Context) error {
	if s.synced != nil {
		return nil
	}
	log.Print("syncing ", s.shape)
	var names []string
	for i := range s.members {
		if err := s.join(ctx, i); err != nil {
			return err
		}
		names = append(names, memberName(i))
	}
	if err := harness.Wait(ctx, caseTimeout, func(ctx context.Context) error { return s.fleet.WaitSynced(ctx, names...) }); err != nil {
		return err
	}
	cost, err := syncCost(ctx, s.process(), s.settle)
	if err != nil {
		return err
	}
	s.synced = &cost
	return s.server.expectCount(ctx, allPods+"?includeObject=None", acceptTable, `"cells":`, s.total())
}

// syncCost returns the CPU time of a server that has just synced, and its memory once it has settled.
func syncCost(ctx context.Context, p process, settle time.Duration) (usage, error) {
	synced, err := p.usage()
	if err = errors.Join(err, pause(ctx, settle)); err != nil {
		return usage{}, err
	}
	settled, err := p.usage()
	settled.cpu = synced.cpu
	return settled, err
}

func (s *site) join(ctx context.Context, member int) error {
	if s.generated {
		return s.fakes[member].join(ctx, s.fleet.Host)
	}
	// The relay would run in this process, and take CPU from the servers.
	m := s.fleet.Members[member]
	return m.Join(ctx, harness.Via(m.Config.Host))
}

// syncAnew is sync for a server that has just started.
func (s *site) syncAnew(ctx context.Context) (usage, error) {
	if s.synced != nil {
		s.fleet.Server.Kill()
		s.server.close()
		s.synced = nil
		// The Clusters' status would say that the next server has synced.
		if err := s.fleet.Host.Fleetlens.FleetV1alpha1().Clusters().DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}); err != nil {
			return usage{}, err
		}
		if err := s.fleet.Server.Start(ctx); err != nil {
			return usage{}, err
		}
	}
	if err := s.sync(ctx); err != nil {
		return usage{}, err
	}
	return *s.synced, nil
}

func (s *site) close() error {
	s.fleet.Server.Kill()
	for _, m := range s.fakes {
		m.server.Close()
	}
	return s.fleet.Close()
}
