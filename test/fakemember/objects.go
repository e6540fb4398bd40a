package fakemember

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
)

const firstVersion = 100

// change is a watch event. A Node is a ConfigMap without a namespace, under another kind.
type change struct {
	Type   watch.EventType  `json:"type"`
	Object corev1.ConfigMap `json:"object"`
}

func (c change) key() string { return c.Object.Namespace + "/" + c.Object.Name }

func (c change) concerns(r Request) bool {
	return strings.ToLower(c.Object.Kind)+"s" == r.Resource && (r.Namespace == "" || r.Namespace == c.Object.Namespace)
}

// Put stores the ConfigMap "namespace/name", or the Node "/name", with data under the key "value".
func (m *Member) Put(key, data string) { m.record(watch.Modified, key, data) }

// Delete removes an object.
func (m *Member) Delete(key string) { m.record(watch.Deleted, key, "") }

func (m *Member) record(kind watch.EventType, key, data string) {
	defer m.changed.Notify()
	c := change{Type: kind, Object: corev1.ConfigMap{Data: map[string]string{"value": data}}}
	c.Object.Namespace, c.Object.Name, _ = strings.Cut(key, "/")
	c.Object.APIVersion, c.Object.Kind, c.Object.UID = "v1", "ConfigMap", types.UID(key)
	if c.Object.Namespace == "" {
		c.Object.Kind = "Node"
	}
	m.locked(func() {
		if kind == watch.Modified && !m.exists[key] {
			c.Type = watch.Added
		}
		m.exists[key] = kind != watch.Deleted
		c.Object.ResourceVersion = strconv.Itoa(m.version() + 1)
		m.changes = append(m.changes, c)
	})
}

// Compact forgets all versions but the present one.
func (m *Member) Compact() { m.locked(func() { m.compacted = m.version() }) }

// Restore takes back the latest changes, as a restore from a backup does. No watch hears of it.
func (m *Member) Restore(changes int) {
	m.locked(func() { m.changes = slices.Clone(m.changes[:len(m.changes)-changes]) })
}

// SendBookmarks sets how often the watches that are opened from now on get a bookmark. 0 is never.
func (m *Member) SendBookmarks(interval time.Duration) { m.locked(func() { m.bookmarks = interval }) }

// CutWatches has the watches that are opened from now on cut after a time, stalled or not, as by a gateway. 0 is never.
func (m *Member) CutWatches(after time.Duration) { m.locked(func() { m.cutAfter = after }) }

// IgnoreTimeouts has watches go on past their timeoutSeconds.
func (m *Member) IgnoreTimeouts() { m.locked(func() { m.endless = true }) }

// Stall holds back all that watches would send, and their end, or lets it go, as a gateway that buffers does.
func (m *Member) Stall(stalled bool) {
	m.locked(func() { m.stalled = stalled })
	m.changed.Notify()
}

// Throttle has watches take a time over each event, as over a slow link, and end on time with the rest unsent. 0 ends that.
func (m *Member) Throttle(perEvent time.Duration) { m.locked(func() { m.perEvent = perEvent }) }

func (m *Member) version() int { return firstVersion + len(m.changes) - 1 }

func (m *Member) objectsAt(version int, r Request) map[string]corev1.ConfigMap {
	objects := map[string]corev1.ConfigMap{}
	for _, c := range m.changes[:version-firstVersion+1] {
		if c.Type == watch.Deleted {
			delete(objects, c.key())
		} else if c.concerns(r) {
			objects[c.key()] = c.Object
		}
	}
	return objects
}

func (m *Member) get(r Request) (any, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	object, found := m.objectsAt(m.version(), r)[r.Namespace+"/"+r.Name]
	if !found {
		return nil, apierrors.NewNotFound(schema.GroupResource{Resource: r.Resource}, r.Name)
	}
	return object, nil
}

// list reads a continue token as a version, which is empty for the present, and the last key that was sent.
func (m *Member) list(r Request) (any, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	at, after, _ := strings.Cut(r.Query.Get("continue"), " ")
	version := cmp.Or(number(at), m.version())
	if version < m.compacted {
		expired := apierrors.NewResourceExpired("the continue token is too old")
		expired.ErrStatus.Continue = " " + after
		return nil, expired
	}
	page := corev1.ConfigMapList{ListMeta: metav1.ListMeta{ResourceVersion: strconv.Itoa(version)}}
	objects := m.objectsAt(version, r)
	for _, key := range slices.Sorted(maps.Keys(objects)) {
		if len(page.Items) > 0 && len(page.Items) == number(r.Query.Get("limit")) {
			page.Continue = page.ResourceVersion + " " + after
			break
		}
		if key > after {
			page.Items, after = append(page.Items, objects[key]), key
		}
	}
	return page, nil
}

func number(text string) int {
	n, _ := strconv.Atoi(text)
	return n
}

func (m *Member) watch(ctx context.Context, w http.ResponseWriter, r Request) {
	out, version := json.NewEncoder(w), number(r.Query.Get("resourceVersion"))
	var expired bool
	var bookmarks, cut <-chan time.Time
	m.locked(func() { expired, bookmarks, cut = version < m.compacted, time.Tick(m.bookmarks), time.Tick(m.cutAfter) })
	if expired {
		_ = out.Encode(map[string]any{"type": watch.Error, "object": statusOf(apierrors.NewResourceExpired("too old resource version"))})
		return
	}
	timeout, bookmarkDue := time.After(time.Duration(cmp.Or(number(r.Query.Get("timeoutSeconds")), 3600))*time.Second), false
	for over := false; ; {
		changed := m.changed.Changed()
		var events []change
		var ends bool
		var perEvent time.Duration
		m.locked(func() {
			perEvent = m.perEvent
			ends = over && !m.stalled && !m.endless
			for ; !m.stalled && version < m.version(); version++ {
				if c := m.changes[version+1-firstVersion]; c.concerns(r) {
					events = append(events, c)
				}
			}
			if bookmarkDue && !m.stalled {
				events = append(events, change{watch.Bookmark, corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{ResourceVersion: strconv.Itoa(version)}}})
			}
		})
		for _, event := range events {
			if perEvent > 0 {
				_ = http.NewResponseController(w).Flush()
				select {
				case <-time.After(perEvent):
				case <-timeout:
					return
				case <-ctx.Done():
					return
				}
			}
			_ = out.Encode(event)
		}
		_ = http.NewResponseController(w).Flush()
		if ends {
			return
		}
		bookmarkDue = false
		select {
		case <-changed:
		case <-bookmarks:
			bookmarkDue = true
		case <-timeout:
			over = true
		case <-cut:
			return
		case <-ctx.Done():
			return
		}
	}
}
