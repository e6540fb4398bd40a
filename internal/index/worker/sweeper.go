package worker

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"fleetlens.io/fleetlens/internal/config"
	"fleetlens.io/fleetlens/internal/index/opensearch"
	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/discovery"
)

// tombstoneLife is far longer than a request or a page of a list may take. Whatever comes later still, from a worker
// that was frozen, is found by an audit.
const tombstoneLife = time.Hour

// sweeper deletes the records that nothing selects any more, and the documents that no record names. Every worker
// does the first, since only a member's own worker knows its kinds. The first worker does the second.
type sweeper struct {
	*Worker
	// named is the generations that had a record at the last search for others, which was at searched.
	named    sets.Set[string]
	searched time.Time
	// abandoned says since when each generation has been known to have no record.
	abandoned map[string]time.Time
}

func newSweeper(w *Worker) *sweeper { return &sweeper{Worker: w} }

func (s *sweeper) run(ctx context.Context) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := s.sweep(ctx); err != nil && ctx.Err() == nil && !opensearch.IsMissing(err) {
			klog.FromContext(ctx).Info("Cannot sweep the index", "cause", err)
		}
	}, s.options.LeaseDuration)
}

func (s *sweeper) sweep(ctx context.Context) error {
	conf := s.config.Load()
	client, err := s.store.Client()
	if errors.Is(err, opensearch.ErrNoStore) || !s.Ready() {
		return nil
	}
	if conf.Store == nil && err != nil {
		s.forgetStore()
	}
	if err != nil {
		return err
	}
	records, err := client.Records(ctx, "")
	if err != nil {
		return err
	}
	for _, r := range records {
		// One that is being written is left alone: this worker's configuration may be behind its writer's.
		if time.Now().After(r.Expires) && !s.selected(conf, r) {
			if err := client.DeleteRecord(ctx, r); err != nil && !errors.Is(err, opensearch.ErrSuperseded) {
				return err
			}
		}
	}
	if s.peers.names()[0] == s.peers.self {
		if err := s.sweepDocuments(ctx, client, generationsOf(records)); err != nil {
			return err
		}
	} else {
		s.abandoned = nil
	}
	if conf.Store == nil && len(records)+len(s.abandoned) == 0 {
		s.forgetStore()
	}
	return nil
}

// forgetStore drops the credentials of a store that no registry names.
func (s *sweeper) forgetStore() {
	s.configuring.Lock()
	defer s.configuring.Unlock()
	s.store.Configure(s.config.Load().Store)
}

func (s *sweeper) selected(conf *config.Fleet, r *opensearch.Record) bool {
	at := slices.IndexFunc(conf.Members, func(spec member.Spec) bool { return spec.Name == r.Cluster })
	if at < 0 || opensearch.TargetOf(&conf.Members[at]) != r.Target {
		return false
	}
	gvr := r.GVR()
	resource := &discovery.Resource{GVR: gvr, APIResource: metav1.APIResource{Kind: r.Kind, Namespaced: true, Verbs: []string{"list", "watch"}}}
	if m := member.Find(s.inventory.Members(), r.Cluster); m != nil {
		if catalog, _ := s.directory.Catalog(m); catalog != nil && catalog.Failure(gvr.GroupVersion()) == nil {
			resource = catalog.Lookup(gvr)
		}
	}
	return resource != nil && slices.Contains(config.IndexedNamespaces(conf.Rules, &conf.Members[at], resource), r.Namespace)
}

func generationsOf(records []*opensearch.Record) sets.Set[string] {
	named := sets.New[string]()
	for _, r := range records {
		named.Insert(r.Generation, r.Building)
	}
	return named
}

// sweepDocuments is safe however late it runs. A generation is named before it has documents, so one that has some,
// and no record in a later reading, is gone for good.
func (s *sweeper) sweepDocuments(ctx context.Context, client *opensearch.Client, named sets.Set[string]) error {
	due := time.Since(s.searched) > s.options.AuditInterval
	if !due && len(s.abandoned) == 0 && named.Equal(s.named) { // the search reads every document
		return nil
	}
	generations, err := client.Generations(ctx)
	if err != nil {
		return err
	}
	if err := client.Refresh(ctx); err != nil {
		return err
	}
	records, err := client.Records(ctx, "")
	if err != nil {
		return err
	}
	named = generationsOf(records)
	abandoned := map[string]time.Time{}
	for _, generation := range generations {
		if !named.Has(generation) {
			abandoned[generation] = time.Now()
			if since, known := s.abandoned[generation]; known {
				abandoned[generation] = since
			}
		}
	}
	s.named, s.abandoned = named, abandoned
	for _, generation := range slices.Sorted(maps.Keys(abandoned)) {
		// A query that read the records just before they changed has this long to finish.
		if time.Since(abandoned[generation]) > 2*s.options.LeaseDuration {
			if err := client.DeleteGeneration(ctx, generation); err != nil {
				return err
			}
		}
	}
	if !due {
		return nil
	}
	s.searched = time.Now()
	return client.DeleteTombstones(ctx, time.Now().Add(-tombstoneLife))
}
