package logs

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// lookInterval is how often a follower asks for the subject's copies and for the clusters' states.
const lookInterval = 2 * time.Second

// changingWords are the parts of a Warning that differ each time that it is given: the age of the data, and the cause.
var changingWords = regexp.MustCompile(` is \S+ old|: .*`)

// ErrNoCluster is the error of a request whose scope and selectors leave no cluster.
var ErrNoCluster = errors.New("no cluster is picked")

// finder works out which pods to read in each cluster, and keeps a feed for each selection of them. It uses queries,
// since those name each cluster that is missing from an answer, and a list does not.
type finder struct {
	*collection
	// targets only grows, since the pods of an object outlast it, and a pod may come back under its name.
	targets map[place]target
	feeds   map[selection]*feed
	// troubled has the state of each cluster that has been noted as missing or stale.
	troubled map[string]searchv1alpha1.MemberState
}

func newFinder(c *collection) *finder {
	return &finder{collection: c, targets: map[place]target{}, feeds: map[selection]*feed{}, troubled: map[string]searchv1alpha1.MemberState{}}
}

// start finds the pods that there are now.
func (f *finder) start(ctx context.Context) error {
	if err := f.look(ctx); err != nil {
		return err
	}
	var listing sync.WaitGroup
	for _, picked := range selections(f.targets) {
		feed := f.newFeed(picked)
		f.feeds[picked] = feed
		listing.Go(func() { feed.list(ctx) })
	}
	listing.Wait()
	var failure error
	for _, feed := range f.feeds {
		if feed.failure == nil {
			return ctx.Err()
		}
		failure = feed.failure
	}
	return failure
}

// keepLooking follows the pods, the subject's copies and the clusters until ctx ends.
func (f *finder) keepLooking(ctx context.Context) {
	for _, feed := range f.feeds {
		feed.start(ctx)
	}
	for failing := false; pause(ctx, lookInterval, nil); {
		err := f.look(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			f.notes.add(Note{Text: "new pods may be missed until the fleet answers again", Cause: err.Error(), Missing: true})
		} else if err == nil && failing {
			f.notes.add(Note{Text: "the fleet answers again"})
		}
		failing = err != nil
		f.updateFeeds(ctx)
	}
}

func (f *finder) updateFeeds(ctx context.Context) {
	wanted := selections(f.targets)
	for picked, feed := range f.feeds {
		if !slices.Contains(wanted, picked) {
			feed.stop()
			delete(f.feeds, picked)
		}
	}
	for _, picked := range wanted {
		if f.feeds[picked] == nil {
			f.feeds[picked] = f.newFeed(picked)
			f.feeds[picked].start(ctx)
		}
	}
}

// look brings the targets up to date, and notes the clusters that are missing.
func (f *finder) look(ctx context.Context) error {
	states := map[string]searchv1alpha1.QueryMember{}
	ask := func(spec searchv1alpha1.QuerySpec) (*searchv1alpha1.QueryStatus, error) {
		status, err := f.api.query(ctx, spec)
		if err != nil {
			return nil, err
		} else if len(status.Members) == 0 {
			return nil, ErrNoCluster
		}
		for _, warning := range status.Warnings {
			f.notes.once(changingWords.ReplaceAllString(warning, ""), Note{Text: warning, Missing: true})
		}
		for _, namespace := range status.UnknownNamespaces {
			text := fmt.Sprintf("no cluster has the namespace %q", namespace)
			f.notes.once(text, Note{Text: text, IsAboutTypo: true})
		}
		for _, m := range status.Members {
			if before, ok := states[m.Name]; !ok || before.State == searchv1alpha1.MemberCurrent {
				states[m.Name] = m
			}
		}
		return status, nil
	}
	find := f.findCopies
	if f.Subject.Name == "" {
		find = f.findClusters
	}
	err := find(ask)
	f.noteStates(states, err == nil)
	return err
}

// noteStates notes each cluster whose state has changed. Only a look that asked all its questions can clear one.
func (f *finder) noteStates(states map[string]searchv1alpha1.QueryMember, isWhole bool) {
	missing := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(states)) {
		m, before := states[name], f.troubled[name]
		switch m.State {
		case searchv1alpha1.MemberCurrent:
			if before != "" && isWhole {
				f.notes.add(Note{Text: fmt.Sprintf("cluster %s is back", name)})
				delete(f.troubled, name)
			}
		case before:
		case searchv1alpha1.MemberStale:
			f.notes.add(Note{Text: m.Message, Clusters: []string{name}, Missing: true})
			f.troubled[name] = m.State
		default:
			missing[m.Message] = append(missing[m.Message], name)
			f.troubled[name] = m.State
		}
	}
	for _, cause := range slices.Sorted(maps.Keys(missing)) {
		f.notes.add(Note{Text: "the answer is partial for " + strings.Join(missing[cause], ", "), Clusters: missing[cause], Cause: cause, Missing: true})
	}
}
