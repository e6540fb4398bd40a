package onboard

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

const (
	// atOnce bounds the members, or the contexts, that are asked at the same time.
	atOnce = 8
	// identifyPatience is how long a context has to say which cluster it is, its login included.
	identifyPatience = 10 * time.Second
)

// Reach finds a way to each member that has the rights for a job: through the fleet, or else by one of the user's own contexts.
type Reach struct {
	// Host is asked whether a member has a twin.
	Host *Target
	// ThroughFleet returns the config of a member's own URL.
	ThroughFleet func(member string) *rest.Config
	// Contexts are the user's own that may be used, by name. With Prefer, they are tried before the fleet.
	Contexts map[string]*rest.Config
	Prefer   bool
	// Named has the context that the user has given for a member. Then nothing else is tried.
	Named map[string]string
	// Cautious never takes a context by its UID alone, which a copy from a backup shares even if it has never joined.
	Cautious bool
	// Using is told of each context that is used without having been named.
	Using func(member, context string)

	// ids has, for each context, a function that asks it once which cluster it is.
	ids sync.Map
	// The host's Clusters are listed once, when a context is first looked for.
	listOnce sync.Once
	clusters []fleetv1alpha1.Cluster
	listErr  error
}

// Member returns a target with which try has passed. The Cluster has only a name if the host does not have it.
func (r *Reach) Member(ctx context.Context, cluster *fleetv1alpha1.Cluster, try func(*Target) error) (*Target, error) {
	with := func(config *rest.Config) (*Target, error) {
		target, err := NewMember(cluster.Name, config)
		if err != nil {
			return nil, err
		}
		return target, try(target)
	}
	if name, isNamed := r.Named[cluster.Name]; isNamed {
		// What cannot be read is let pass: a grant needs no right to kube-system.
		if id, joined := r.identify(ctx, name), cluster.Annotations[memberIDAnnotation]; id != "" && joined != "" && id != joined {
			return nil, otherCluster(cluster.Name, r.Contexts[name].Host)
		}
		return with(r.Contexts[name])
	}
	var refusal error
	if !r.Prefer {
		target, err := with(r.ThroughFleet(cluster.Name))
		if refusal = err; !isBarred(err) {
			return target, err
		}
	}
	contexts, doubt := r.contextsOf(ctx, cluster)
	for _, name := range contexts {
		target, err := with(r.Contexts[name])
		if !isBarred(err) {
			r.Using(cluster.Name, name)
			return target, err
		}
		refusal = errors.Join(refusal, fmt.Errorf("with your context %s: %w", name, err))
	}
	if r.Prefer && refusal == nil {
		target, err := with(r.ThroughFleet(cluster.Name))
		if refusal = err; !isBarred(err) {
			return target, err
		}
	}
	if silent := r.contextsWhere(func(name string) bool {
		return (r.isAt(name, cluster) || name == cluster.Name) && cluster.Annotations[memberIDAnnotation] != "" && r.identify(ctx, name) == ""
	}); len(silent) > 0 {
		return nil, fmt.Errorf("%w\nYour context %s has its name or address, but could not read kube-system: check that %s is up, or name another with --member-context %[3]s=CONTEXT",
			refusal, silent[0], cluster.Name)
	}
	if doubt != "" {
		return nil, fmt.Errorf("%w\nThat takes an administrator's context for %s. None is known to be its own by name or address, and %s: name it with --member-context %[2]s=CONTEXT",
			refusal, cluster.Name, doubt)
	}
	return nil, fmt.Errorf("%w\nThat takes an administrator's context for %s, and none was found: add one to your kubeconfig, or name it with --member-context %[2]s=CONTEXT",
		refusal, cluster.Name)
}

// isBarred reports whether an error says that this way to a member does not work, where another might.
func isBarred(err error) bool {
	status, isStatus := errors.AsType[*apierrors.StatusError](err)
	// A 404 that names no object is the fleet's, for a member that has left.
	return isStatus && (apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) || apierrors.IsServiceUnavailable(err) ||
		apierrors.IsNotFound(err) && status.ErrStatus.Details == nil)
}

// contextsOf returns the contexts that are known to lead to a member, or else why its UID was not enough to find one.
// It asks those with the member's address or name first, so that the others' credential plugins seldom run.
func (r *Reach) contextsOf(ctx context.Context, cluster *fleetv1alpha1.Cluster) (found []string, doubt string) {
	joined := cluster.Annotations[memberIDAnnotation]
	if joined == "" { // it was written by hand, so its address is all that is known of it
		return r.contextsWhere(func(name string) bool { return r.isAt(name, cluster) }), ""
	}
	confirm := func(names []string) []string {
		InEach(len(names), func(i int) error { r.identify(ctx, names[i]); return nil })
		return slices.DeleteFunc(names, func(name string) bool { return r.identify(ctx, name) != joined })
	}
	twins, err := r.twinsOf(ctx, cluster)
	// One private address can be two clusters, behind two proxies.
	hasAddress := func(name string) bool {
		return r.isAt(name, cluster) && !slices.ContainsFunc(twins, func(twin *fleetv1alpha1.Cluster) bool {
			return r.isAt(name, twin) && twin.Spec.ProxyURL != cluster.Spec.ProxyURL
		})
	}
	hasName := func(name string) bool {
		return name == cluster.Name && (r.isAt(name, cluster) || !slices.ContainsFunc(twins, func(twin *fleetv1alpha1.Cluster) bool { return r.isAt(name, twin) }))
	}
	for _, matches := range []func(string) bool{hasAddress, hasName} {
		if found = confirm(r.contextsWhere(matches)); len(found) > 0 {
			return found, ""
		}
	}
	switch {
	case len(twins) > 0:
		return nil, "the member " + twins[0].Name + " has the same UID"
	case r.Cautious || err != nil:
		return nil, "a copy made from its backup would have the same UID"
	}
	found = confirm(slices.Sorted(maps.Keys(r.Contexts)))
	for _, name := range found {
		if r.address(name) != r.address(found[0]) {
			return nil, fmt.Sprintf("your contexts %s and %s have its UID at different addresses", found[0], name)
		}
	}
	return found, ""
}

func (r *Reach) contextsWhere(matches func(name string) bool) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r.Contexts)), func(name string) bool { return !matches(name) })
}

// address returns a context's URL, and the name that it expects in the certificate.
func (r *Reach) address(name string) [2]string {
	return [2]string{strings.TrimRight(r.Contexts[name].Host, "/"), r.Contexts[name].ServerName}
}

func (r *Reach) isAt(name string, cluster *fleetv1alpha1.Cluster) bool {
	return r.address(name) == [2]string{strings.TrimRight(cluster.Spec.APIEndpoint, "/"), cluster.Spec.TLSServerName}
}

// twinsOf returns the other members whose kube-system has the same UID, as that of a copy from a backup does.
func (r *Reach) twinsOf(ctx context.Context, cluster *fleetv1alpha1.Cluster) (twins []*fleetv1alpha1.Cluster, _ error) {
	r.listOnce.Do(func() {
		var list *fleetv1alpha1.ClusterList
		if list, r.listErr = r.Host.fleet.FleetV1alpha1().Clusters().List(ctx, metav1.ListOptions{}); r.listErr == nil {
			r.clusters = list.Items
		}
	})
	for i := range r.clusters {
		if other := &r.clusters[i]; other.Name != cluster.Name && other.Annotations[memberIDAnnotation] == cluster.Annotations[memberIDAnnotation] {
			twins = append(twins, other)
		}
	}
	return twins, r.listErr
}

// identify returns the UID of a context's kube-system, or "" if it does not say.
func (r *Reach) identify(ctx context.Context, name string) string {
	once, _ := r.ids.LoadOrStore(name, sync.OnceValue(func() string {
		ctx, cancel := context.WithTimeout(ctx, identifyPatience)
		defer cancel()
		found := make(chan string, 1) // a credential plugin does not end with ctx
		go func() {
			var id string
			if target, err := NewMember(name, r.Contexts[name]); err == nil {
				id, _ = target.identify(ctx)
			}
			found <- id
		}()
		select {
		case id := <-found:
			return id
		case <-ctx.Done():
			return ""
		}
	}))
	return once.(func() string)()
}

// InEach calls do for each of a number of members, several at once, and returns each one's error.
func InEach(count int, do func(i int) error) []error {
	errs := make([]error, count)
	var group errgroup.Group
	group.SetLimit(atOnce)
	for i := range count {
		group.Go(func() error { errs[i] = do(i); return nil })
	}
	_ = group.Wait()
	return errs
}
