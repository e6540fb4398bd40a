package discovery

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/wait"
	clientdiscovery "k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"fleetlens.io/fleetlens/internal/member"
)

const (
	// pollInterval is how often a member is asked whether its discovery has a new ETag.
	pollInterval = 5 * time.Second
	// refetchInterval is how often discovery is read whole from a member that sends no ETag.
	refetchInterval = 30 * time.Second
	fetchTimeout    = 30 * time.Second
)

// Directory holds every member's catalog. The zero value is ready to use.
type Directory struct {
	// Folder, if set, is where catalogs are kept for the next process.
	Folder string

	known sync.Map // *member.Member to *knowledge
}

type knowledge struct {
	catalog *Catalog
	err     error
}

// Catalog returns a member's catalog. Until it has been read once, that is nil, and the error, if any, says why.
func (d *Directory) Catalog(m *member.Member) (*Catalog, error) {
	value, _ := d.known.Load(m)
	if k, ok := value.(*knowledge); ok {
		return k.catalog, k.err
	}
	return nil, nil
}

// Follow keeps a member's catalog current until ctx ends.
func (d *Directory) Follow(ctx context.Context, m *member.Member) {
	defer d.known.Delete(m)
	p := &poller{member: m}
	if d.Folder != "" {
		p.path = savedPath(d.Folder, m.Spec().Target)
	}
	backoff := member.NewBackoff(pollInterval)
	for m.WaitReady(ctx) {
		before := p.catalog
		err := p.poll(ctx)
		switch {
		case p.catalog == nil:
			d.known.Store(m, &knowledge{err: fmt.Errorf("its APIs cannot be discovered: %w", err)})
			m.Notify()
		case p.catalog != before:
			d.known.Store(m, &knowledge{catalog: p.catalog})
			m.Notify()
		}
		delay := wait.Jitter(pollInterval*4/5, 0.25)
		if err != nil {
			delay = backoff.Step()
		}
		if !member.Pause(ctx, delay, err) {
			return
		}
	}
}

type poller struct {
	member *member.Member
	// path, if set, is where the catalog is saved.
	path    string
	catalog *Catalog
	etags   [2]string
	fetched time.Time
	// doubtful is set if the catalog may be incomplete although the ETags are current.
	doubtful bool
}

func (p *poller) poll(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	var earlier saved
	if p.catalog == nil && p.path != "" {
		earlier = loadSaved(p.path)
		p.etags = earlier.ETags
	}
	etags, err := p.currentETags(ctx)
	if err != nil {
		return err
	}
	if len(earlier.Resources) > 0 && etags == earlier.ETags {
		p.catalog, p.fetched = earlier.catalog(), time.Now()
	}
	if p.catalog != nil && etags == p.etags && (!p.doubtful || time.Since(p.fetched) < refetchInterval) {
		return nil
	}
	client, err := clientdiscovery.NewDiscoveryClientForConfigAndClient(
		&rest.Config{Host: "https://" + p.member.Name, QPS: -1, WarningHandlerWithContext: rest.NoWarnings{}},
		&http.Client{
			Transport:     p.member.ReaderTransport(),
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		})
	if err != nil {
		return err
	}
	catalog, complete, err := Fetch(ctx, client, p.catalog)
	if err != nil {
		return err
	}
	// A resource that has gone takes its objects with it, so a server that is still starting is not believed.
	if p.catalog != nil && slices.ContainsFunc(p.catalog.Resources, func(r *Resource) bool { return catalog.Lookup(r.GVR) == nil }) {
		if err := p.member.Started(ctx); err != nil {
			return err
		}
	}
	p.catalog, p.etags, p.fetched = catalog, etags, time.Now()
	p.doubtful = !complete || etags[0] == "" || etags[1] == ""
	if p.path != "" && !p.doubtful {
		if err := (saved{etags, catalog.Resources}).save(p.path); err != nil {
			klog.FromContext(ctx).Info("Cannot save a member's discovery", "member", p.member.Name, "cause", err)
		}
	}
	return nil
}

func (p *poller) currentETags(ctx context.Context) ([2]string, error) {
	etags := p.etags
	var asking errgroup.Group
	for i, path := range []string{"/api", "/apis"} {
		asking.Go(func() error { return p.renewETag(ctx, path, &etags[i]) })
	}
	err := asking.Wait()
	return etags, err
}

func (p *poller) renewETag(ctx context.Context, path string, etag *string) error {
	req := member.NewRequest(ctx, http.MethodGet, path, nil, nil)
	req.Header.Set("Accept", AcceptV2+","+AcceptV2Beta1+",application/json")
	if *etag != "" {
		req.Header.Set("If-None-Match", *etag)
	}
	resp, err := p.member.ReaderTransport().RoundTrip(req)
	if err != nil {
		return err
	}
	switch resp.StatusCode {
	case http.StatusOK:
		*etag = resp.Header.Get("ETag")
	case http.StatusNotModified:
	default:
		return member.ErrorFrom(resp)
	}
	return resp.Body.Close()
}
