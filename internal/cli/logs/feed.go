package logs

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

// clustersPerFeed keeps a selector that names the clusters under the server's limit of 16 KiB.
const clustersPerFeed = 200

// selection is the pods that one list and watch brings. Its lists are joined by commas, so that it can be a map's key.
type selection struct {
	clusters, namespace, labels, name string
	// owners, if not empty, has the UIDs of which one must be the pod's controller.
	owners string
}

// selections groups the targets that select alike, so that a whole fleet usually takes one watch.
func selections(targets map[place]target) (all []selection) {
	alike := map[selection][]string{}
	for where, t := range targets {
		picked := selection{namespace: where.namespace, labels: t.labels, name: t.name}
		if t.name != "" { // the fleet ends a watch by name when it finds a second copy
			picked.clusters = where.cluster
		}
		if !t.byOwner || len(t.owners) > 0 {
			alike[picked] = append(alike[picked], where.cluster)
		}
	}
	for picked, clusters := range alike {
		slices.Sort(clusters)
		for part := range slices.Chunk(clusters, clustersPerFeed) {
			var owners []string
			for _, cluster := range part {
				owners = append(owners, targets[place{cluster, picked.namespace}].owners...)
			}
			picked.clusters, picked.owners = strings.Join(part, ","), strings.Join(owners, ",")
			all = append(all, picked)
		}
	}
	return all
}

// feed keeps the set of pods up to date with one selection. It is no informer, because an informer keys pods by name,
// which several clusters share, and retries in silence.
type feed struct {
	*collection
	picked selection
	// version is that of the latest list, until a watch has used it. failure is that list's error.
	version string
	failure error
	stop    context.CancelFunc
}

func (c *collection) newFeed(picked selection) *feed { return &feed{collection: c, picked: picked} }

// start lists and watches in the background. However a watch ends, a 410 included, a new list makes up for it.
func (f *feed) start(ctx context.Context) {
	ctx, f.stop = context.WithCancel(ctx)
	f.running.Go(func() {
		defer f.pods.unlist(f, nil)
		for ctx.Err() == nil {
			began := time.Now()
			if f.version == "" {
				f.list(ctx)
			}
			if f.version != "" {
				f.watch(ctx)
			}
			pause(ctx, lookInterval-time.Since(began), nil)
		}
	})
}

func (f *feed) list(ctx context.Context) {
	list, err := f.api.listPods(ctx, f.picked)
	if err != nil && f.failure == nil && ctx.Err() == nil {
		clusters := strings.FieldsFunc(f.picked.clusters, func(c rune) bool { return c == ',' })
		f.notes.add(Note{Text: "the pods of " + cmp.Or(some(clusters), "the fleet") + " cannot be listed", Clusters: clusters, Cause: err.Error(), Missing: true})
	}
	if f.failure = err; err != nil {
		return
	}
	listed := map[podKey]bool{}
	for i := range list.Items {
		if key, ok := f.keyOf(&list.Items[i]); ok {
			listed[key] = true
			f.pods.put(key, &list.Items[i], f)
		}
	}
	f.pods.unlist(f, listed)
	f.version = list.ResourceVersion
}

func (f *feed) watch(ctx context.Context) {
	watcher, err := f.api.watchPods(ctx, f.picked, f.version)
	if f.version = ""; err != nil {
		return
	}
	defer context.AfterFunc(ctx, watcher.Stop)()
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		object, isPod := event.Object.(*corev1.Pod)
		if !isPod {
			return
		}
		if key, ok := f.keyOf(object); ok && event.Type == watch.Deleted {
			f.pods.put(key, object, nil)
		} else if ok {
			f.pods.put(key, object, f)
		}
	}
}

// keyOf returns a pod's key, and whether the pod is one of the selection's.
func (f *feed) keyOf(object *corev1.Pod) (podKey, bool) {
	if owner := metav1.GetControllerOfNoCopy(object); f.picked.owners != "" && (owner == nil || !strings.Contains(f.picked.owners, string(owner.UID))) {
		return podKey{}, false
	}
	cluster, name := f.api.locate(object)
	return podKey{place{cluster, object.Namespace}, name, object.UID}, true
}
