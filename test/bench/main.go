// Bench measures the real server against its targets, and prints a Markdown table. docs/performance.md has the
// method. It runs on Linux, and talks to loopback only.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"fleetlens.io/fleetlens/test/workload"
)

// caseTimeout ends a case that hangs, with its setting up.
const caseTimeout = 20 * time.Minute

// bench is one run.
type bench struct {
	scale      float64
	settle     time.Duration
	profileDir string
	karmadaDir string
	release    string

	sites map[shape]*site
	rows  []row
}

// benchCase measures on sites, which it is given in the order of needs. The last is the one that is profiled.
// A case that needs none starts and profiles its own servers.
type benchCase struct {
	name  string
	needs []shape
	run   func(ctx context.Context, sites ...*site) error
	// cold cases sync the sites themselves, so that the sync is in their profile, or have no use for a sync.
	cold bool
}

// cases are ordered so that memory is measured before other cases have raised it.
func (b *bench) cases() []benchCase {
	pods := func(n int) int { return max(b.scaled(n), workload.MinPods) }
	var (
		actual  = shape{members: 3, pods: pods(5000)}
		small   = shape{members: 3, pods: pods(5000), generated: true}
		large   = shape{members: 3, pods: 10 * pods(5000), generated: true}
		million = shape{members: 100, pods: pods(10_000), generated: true}
		indexed = shape{members: 100, pods: pods(10_000), generated: true, indexed: true}
		distant = shape{members: 100, pods: workload.PodsPerApp, generated: true, delay: 50 * time.Millisecond}
		thirty  = shape{members: 30, pods: pods(1000), generated: true, delay: 50 * time.Millisecond}
		crowded = shape{members: 30, pods: pods(10_000), generated: true}
		plain   = shape{members: 3, pods: pods(5000), generated: true, history: withoutHistory}
		records = shape{members: 3, pods: pods(5000), generated: true, history: withHistory}
	)
	return []benchCase{
		{name: "sync", needs: []shape{actual}, run: b.firstSync, cold: true},
		{name: "memory", needs: []shape{actual}, run: b.memory, cold: true},
		{name: "concurrent", needs: []shape{actual}, run: b.concurrentLists},
		{name: "list", needs: []shape{actual}, run: b.fullList},
		{name: "tables", needs: []shape{actual}, run: b.pagedTables},
		{name: "select", needs: []shape{actual}, run: b.selections},
		{name: "get", needs: []shape{actual}, run: b.liveGet},
		{name: "write", needs: []shape{actual}, run: b.write},
		{name: "watch", needs: []shape{actual}, run: b.watchers},
		{name: "served", needs: []shape{actual}, run: b.servedCommand},
		{name: "local", needs: []shape{actual}, run: b.localCommands, cold: true},
		{name: "local-distant", needs: []shape{thirty}, run: b.localCommands, cold: true},
		{name: "local-whole", needs: []shape{crowded}, run: b.wholeCommand, cold: true},
		{name: "mcp", needs: []shape{{members: 10, pods: pods(10_000), generated: true, podNodes: true}}, run: b.assistant, cold: true},
		{name: "memory-tenfold", needs: []shape{small, large}, run: b.memoryPerPod, cold: true},
		{name: "concurrent-tenfold", needs: []shape{large}, run: b.concurrentLists},
		{name: "select-tenfold", needs: []shape{small, large}, run: b.selectionsAtTenfold},
		{name: "churn", needs: []shape{small}, run: b.churn},
		{name: "bystanders", needs: []shape{small}, run: b.bystanders},
		{name: "greedy", needs: []shape{small}, run: b.greedy},
		{name: "newcomer", needs: []shape{distant}, run: b.newcomer},
		{name: "agent", needs: []shape{{members: 1, pods: pods(5000)}}, run: b.agent, cold: true},
		{name: "tunnels", needs: []shape{{members: 1, pods: workload.PodsPerApp, generated: true}}, run: b.tunnels, cold: true},
		{name: "history", needs: []shape{plain, records}, run: b.history},
		{name: "million", needs: []shape{million}, run: b.million, cold: true},
		b.questions("questions", pods(1000), false),
		b.questions("questions-distinct", pods(1000), true),
		b.questions("questions-million", pods(10_000), false),
		b.questions("questions-distinct-million", pods(10_000), true),
		{name: "index", needs: []shape{indexed}, run: b.index, cold: true},
	}
}

func (b *bench) scaled(n int) int { return max(int(float64(n)*b.scale), 1) }

func main() {
	b := &bench{sites: map[shape]*site{}}
	pattern := flag.String("run", "", "run only the cases whose names match this `regexp`")
	flag.Float64Var(&b.scale, "scale", 1, "multiply the numbers of pods, watchers and changes by this, at most 1")
	flag.DurationVar(&b.settle, "settle", 5*time.Second, "how long a server idles after a sync before its memory is read")
	flag.StringVar(&b.profileDir, "profile", "", "save the server's CPU and heap profiles in a folder per case below `dir`")
	flag.StringVar(&b.karmadaDir, "karmada", "", "also measure karmada-search; `dir` holds it and karmada-aggregated-apiserver")
	flag.StringVar(&b.release, "release", "3e83047", "the `commit` that the questions cases compare with; empty for none")
	flag.Parse()
	log.SetFlags(log.Ltime)

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	cases, err := b.choose(*pattern)
	if err == nil {
		err = b.run(ctx, cases)
		b.print(os.Stdout)
	}
	if stop(); err != nil {
		log.Fatal(err)
	}
}

// choose checks the flags, and returns the cases that they select.
func (b *bench) choose(pattern string) ([]benchCase, error) {
	match, err := regexp.Compile(pattern)
	switch {
	case err != nil:
		return nil, fmt.Errorf("-run: %w", err)
	case flag.NArg() > 0:
		return nil, fmt.Errorf("%q is not a flag; pick cases with -run", flag.Arg(0))
	case !(b.scale > 0 && b.scale <= 1):
		return nil, errors.New("-scale must be more than 0 and at most 1")
	case runtime.GOOS != "linux":
		return nil, errors.New("the benchmark reads CPU time and memory as only Linux gives them")
	}
	if err := b.findKarmada(); err != nil {
		return nil, err
	}
	var names []string
	var chosen []benchCase
	for _, c := range b.cases() {
		if names = append(names, c.name); match.MatchString(c.name) {
			chosen = append(chosen, c)
		}
	}
	if len(chosen) == 0 {
		return nil, fmt.Errorf("-run matches none of %s", strings.Join(names, ", "))
	}
	return chosen, nil
}

// run goes on after a case that fails. A site runs from the first case that needs it to the last.
func (b *bench) run(ctx context.Context, cases []benchCase) error {
	var errs []error
	for i, c := range cases {
		if ctx.Err() != nil {
			break
		}
		log.Print("case ", c.name)
		if err := b.runCase(ctx, c); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", c.name, err))
			b.rows = append(b.rows, row{name: c.name, verdict: "**failed**"})
			log.Print(errs[len(errs)-1])
		}
		for shape, s := range b.sites {
			needed := slices.ContainsFunc(cases[i+1:], func(c benchCase) bool { return slices.Contains(c.needs, shape) })
			if !needed || ctx.Err() != nil {
				errs = append(errs, s.close())
				delete(b.sites, shape)
			}
		}
	}
	return errors.Join(append(errs, ctx.Err())...)
}

func (b *bench) runCase(ctx context.Context, c benchCase) (err error) {
	ctx, cancel := context.WithTimeout(ctx, caseTimeout)
	defer cancel()
	if len(c.needs) == 0 {
		return c.run(ctx)
	}
	var sites []*site
	defer func() {
		if err != nil && !errors.Is(ctx.Err(), context.Canceled) {
			for _, s := range sites {
				s.fleet.KeepLogs()
				err = fmt.Errorf("%w\nlogs are in %s", err, s.fleet.Dir)
			}
		}
	}()
	for _, shape := range c.needs {
		s, err := b.site(ctx, shape)
		if err != nil {
			return err
		}
		if sites = append(sites, s); !c.cold {
			if err := s.sync(ctx); err != nil {
				return err
			}
		}
	}
	return b.profiled(ctx, c.name, sites[len(sites)-1].fleet.Server, func() error { return c.run(ctx, sites...) })
}
