// Package rollout changes objects in many clusters: it previews, writes in waves, waits for health, and puts back. It
// is a client. Each write is an ordinary one to a member's own URL, as the caller, and is pinned to the state that was checked.
package rollout

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	searchclient "fleetlens.io/fleetlens/pkg/generated/clientset/versioned/typed/search/v1alpha1"
)

// clustersAtOnce bounds the members that are asked, or written to, at the same time.
const clustersAtOnce = 16

// Options are how a plan is carried out.
type Options struct {
	FieldManager string
	Waves        Waves
	// Wait has each wave, the last one too, roll out and become healthy within Timeout, and then stay so for Soak.
	Wait          bool
	Timeout, Soak time.Duration
	// Rollback puts back what the run has changed, if it fails.
	Rollback bool
	// Queries is asked for problems, if Wait is set.
	Queries searchclient.QueryInterface
}

// Plan is a change to some clusters. Preview comes first, and then Run.
type Plan struct {
	options *Options
	// clusters are in the order of the waves.
	clusters []*cluster
	// warnings are about no one object.
	warnings []string
	// judging has a place for each query about problems that may be under way.
	judging chan struct{}
}

// cluster is one member's part of a plan.
type cluster struct {
	*Member
	options *Options
	// steps are in the order in which they are written.
	steps []*step
	// err is why the cluster as a whole cannot take part.
	err          error
	isPreviewing bool

	// wave counts from 1. It is 0 for a cluster that is left out.
	wave   int
	health health
}

func newPlan(members []*Member, options Options) *Plan {
	p := &Plan{options: &options, judging: make(chan struct{}, queriesAtOnce)}
	for _, m := range members {
		p.clusters = append(p.clusters, &cluster{Member: m, options: p.options, err: m.Away})
	}
	return p
}

func (c *cluster) add(ref Ref, e edit) {
	c.steps = append(c.steps, &step{Ref: ref, edit: e, cluster: c, outcome: NotChanged})
}

// has reports whether any step passes a test.
func (c *cluster) has(test func(*step) bool) bool { return slices.ContainsFunc(c.steps, test) }

func hasFailed(s *step) bool { return s.err != nil }

func changes(s *step) bool { return s.action != "" && s.action != None }

// isFit reports whether the preview has found nothing in the way.
func (c *cluster) isFit() bool { return c.err == nil && !c.has(hasFailed) }

// isAway reports whether the cluster could not be asked.
func (c *cluster) isAway() bool { return c.Away != nil || isAway(c.err) }

// names returns the names of the clusters that pass a test.
func (p *Plan) names(test func(*cluster) bool) (names []string) {
	for _, c := range p.clusters {
		if test(c) {
			names = append(names, c.Name)
		}
	}
	return names
}

// Away returns the clusters that the preview could not reach.
func (p *Plan) Away() []string { return p.names((*cluster).isAway) }

// Refusing returns the others in which the preview has failed.
func (p *Plan) Refusing() []string {
	return p.names(func(c *cluster) bool { return !c.isAway() && c.wave == 0 })
}

// Fit returns the clusters that have passed the preview.
func (p *Plan) Fit() []string { return p.names(func(c *cluster) bool { return c.wave > 0 }) }

// Changing returns those of them in which there is something to write.
func (p *Plan) Changing() []string {
	return p.names(func(c *cluster) bool { return c.wave > 0 && c.has(changes) })
}

// waves returns the clusters of each wave.
func (p *Plan) waves() (waves [][]*cluster) {
	for _, c := range p.clusters {
		if c.wave > len(waves) {
			waves = append(waves, nil)
		}
		if c.wave > 0 {
			waves[c.wave-1] = append(waves[c.wave-1], c)
		}
	}
	return waves
}

// inEach calls do for some clusters, several at once. After an error or the end of ctx it begins with no more of them.
func inEach(ctx context.Context, clusters []*cluster, do func(*cluster) error) error {
	group, stopped := errgroup.WithContext(ctx)
	group.SetLimit(clustersAtOnce)
	for _, c := range clusters {
		group.Go(func() error {
			if stopped.Err() != nil {
				return ctx.Err()
			}
			return do(c)
		})
	}
	return group.Wait()
}
