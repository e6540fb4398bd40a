package logs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"fleetlens.io/fleetlens/internal/notify"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// model is a cluster m1 whose pods each have the container app. It serves logs as a kubelet does, and its pods' statuses
// are behind until a test publishes them. It runs on synctest's clock.
type model struct {
	mu      sync.Mutex
	changed notify.Signal
	version int
	pods    map[string]*modelPod
	watches []*watch.RaceFreeFakeWatcher
	replies []*io.PipeWriter
	isDown  bool
	// isListOnly refuses a get or a watch of pods.
	isListOnly bool
	// answer, if it returns a body or an error, stands in for the kubelet.
	answer func(context.Context, Source, corev1.PodLogOptions) (io.ReadCloser, error)
	// cutAt, if set, is asked about each line of a reply. A positive result ends the reply after that many of its bytes.
	cutAt func(line string) (bytes int, _ error)
}

type modelPod struct {
	published *corev1.Pod
	runs      []*modelRun
	isWaiting bool
	// isSeen is set once the published status has been in a list or a watch.
	isSeen bool
}

type modelRun struct {
	started time.Time
	ended   bool
	// lines have their newlines. Those before rotated are no longer served.
	lines   []Line
	rotated int
}

func newModel(pods ...string) *model {
	m := &model{pods: map[string]*modelPod{}}
	for _, name := range pods {
		m.create(name)
	}
	return m
}

func (m *model) change(edit func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	edit()
	m.changed.Notify()
}

func (m *model) latest(pod string) *modelRun { return m.pods[pod].runs[len(m.pods[pod].runs)-1] }

func (m *model) create(name string) {
	m.change(func() {
		m.pods[name] = &modelPod{runs: []*modelRun{{started: time.Now()}}, published: &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
			Namespace: "shop", Name: name, UID: types.UID(strconv.Itoa(m.version)), CreationTimestamp: metav1.Now(),
		}}}
	})
	m.publish(name)
}

func (m *model) remove(name string) {
	m.change(func() {
		m.latest(name).ended = true
		for _, w := range m.watches {
			w.Delete(m.pods[name].published)
		}
		delete(m.pods, name)
	})
}

func (m *model) write(pod string, texts ...string) {
	for _, text := range texts {
		m.writeAt(pod, time.Now(), text+"\n")
	}
}

func (m *model) writeAt(pod string, at time.Time, text string) {
	m.change(func() { m.latest(pod).lines = append(m.latest(pod).lines, Line{Time: at, Text: text}) })
}

func (m *model) crash(pod string) {
	m.change(func() { m.latest(pod).ended, m.pods[pod].isWaiting = true, true })
}

func (m *model) restart(pod string) {
	time.Sleep(time.Millisecond)
	m.change(func() {
		p := m.pods[pod]
		m.latest(pod).ended, p.isWaiting = true, false
		p.runs = append(p.runs, &modelRun{started: time.Now()})
	})
}

func (m *model) publish(name string) {
	m.change(func() {
		p, status := m.pods[name], corev1.ContainerStatus{Name: "app", RestartCount: int32(len(m.pods[name].runs) - 1)}
		started := metav1.NewTime(m.latest(name).started.Truncate(time.Second))
		if p.isWaiting || len(p.runs) > 1 {
			status.LastTerminationState.Terminated = &corev1.ContainerStateTerminated{StartedAt: started}
		}
		if !p.isWaiting {
			status.State.Running = &corev1.ContainerStateRunning{StartedAt: started}
		}
		m.version++
		p.published = p.published.DeepCopy()
		p.published.ResourceVersion, p.published.Status.ContainerStatuses = strconv.Itoa(m.version), []corev1.ContainerStatus{status}
		for _, w := range m.watches {
			w.Modify(p.published)
		}
		p.isSeen = len(m.watches) > 0
	})
}

func (m *model) expireWatches() {
	m.change(func() {
		for _, w := range m.watches {
			w.Error(&apierrors.NewResourceExpired("list again").ErrStatus)
		}
		m.watches = nil
	})
}

// setDown cuts every reply and watch, even if the cluster is then up.
func (m *model) setDown(isDown bool) {
	defer m.expireWatches()
	m.change(func() {
		m.version++
		for _, reply := range m.replies {
			reply.CloseWithError(io.ErrUnexpectedEOF)
		}
		m.replies, m.isDown = nil, isDown
	})
}

var (
	errDown      = apierrors.NewServiceUnavailable("m1 is down")
	errForbidden = apierrors.NewForbidden(corev1.Resource("pods"), "", errors.New("you may only list"))
)

func (m *model) query(context.Context, searchv1alpha1.QuerySpec) (*searchv1alpha1.QueryStatus, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	member := searchv1alpha1.QueryMember{Name: "m1", State: searchv1alpha1.MemberCurrent}
	if m.isDown {
		member.State, member.Message = searchv1alpha1.MemberStale, "the data of cluster m1 is old"
	}
	return &searchv1alpha1.QueryStatus{Members: []searchv1alpha1.QueryMember{member}}, nil
}

func (m *model) locate(object metav1.Object) (cluster, name string) { return "m1", object.GetName() }

func (m *model) listPods(_ context.Context, picked selection) (*corev1.PodList, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	list := &corev1.PodList{ListMeta: metav1.ListMeta{ResourceVersion: strconv.Itoa(m.version)}}
	for name, p := range m.pods {
		if !m.isDown && (picked.name == "" || picked.name == name) { // the fleet leaves the cluster out, and answers for the others
			list.Items, p.isSeen = append(list.Items, *p.published), p.isSeen || picked.name == ""
		}
	}
	return list, nil
}

func (m *model) watchPods(_ context.Context, _ selection, version string) (watch.Interface, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.isListOnly {
		return nil, errForbidden
	} else if m.isDown || version != strconv.Itoa(m.version) {
		return nil, apierrors.NewResourceExpired("list again")
	}
	m.watches = append(m.watches, watch.NewRaceFreeFake())
	return m.watches[len(m.watches)-1], nil
}

func (m *model) find(source Source) (*modelPod, error) {
	if m.isDown {
		return nil, errDown
	} else if m.pods[source.Pod] == nil {
		return nil, apierrors.NewNotFound(corev1.Resource("pods"), source.Pod)
	}
	return m.pods[source.Pod], nil
}

func (m *model) getPod(_ context.Context, source Source) (*corev1.Pod, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	p, err := m.find(source)
	if m.isListOnly && !m.isDown {
		return nil, errForbidden
	} else if err != nil {
		return nil, err
	}
	return p.published, nil
}

func (m *model) openLog(ctx context.Context, source Source, options corev1.PodLogOptions) (io.ReadCloser, error) {
	time.Sleep(20 * time.Millisecond) // so that things can happen between one request and the next
	if m.answer != nil {
		if body, err := m.answer(ctx, source, options); body != nil || err != nil {
			return body, err
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	p, err := m.find(source)
	if err != nil {
		return nil, err
	}
	served := m.latest(source.Pod)
	if options.Previous && !p.isWaiting {
		if len(p.runs) == 1 {
			return nil, apierrors.NewBadRequest("previous terminated container not found")
		}
		served = p.runs[len(p.runs)-2]
	}
	from := served.rotated
	if options.TailLines != nil {
		from = max(from, len(served.lines)-int(*options.TailLines))
	}
	body, reply := io.Pipe()
	m.replies = append(m.replies, reply)
	context.AfterFunc(ctx, func() { reply.CloseWithError(ctx.Err()) })
	go func() { reply.CloseWithError(m.serve(ctx, reply, served, from, options)) }()
	return body, nil
}

func (m *model) serve(ctx context.Context, reply io.Writer, served *modelRun, from int, options corev1.PodLogOptions) error {
	for ctx.Err() == nil {
		m.mu.Lock()
		lines, ended, changed, cutAt := served.lines[from:], served.ended, m.changed.Changed(), m.cutAt
		m.mu.Unlock()
		for _, line := range lines {
			if from++; options.SinceTime != nil && line.Time.Before(options.SinceTime.Truncate(time.Second)) {
				continue
			}
			text := line.Time.Format(time.RFC3339Nano) + " " + line.Text
			if cutAt != nil {
				if n, err := cutAt(text); n > 0 {
					_, _ = io.WriteString(reply, text[:n])
					return err
				}
			}
			if _, err := io.WriteString(reply, text); err != nil {
				return err
			}
		}
		if ended || !options.Follow {
			return nil
		}
		select {
		case <-ctx.Done():
		case <-changed:
		}
	}
	return ctx.Err()
}

// record is an Output that keeps everything.
type record struct {
	mu    sync.Mutex
	lines []Line
	notes []string
}

func (r *record) Lines(lines []Line) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lines = append(r.lines, lines...)
	return nil
}

func (r *record) Note(note Note) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.notes = append(r.notes, note.String())
}

// texts returns the lines so far that a filter keeps, or all for nil.
func (r *record) texts(keep func(Line) bool) (texts []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, line := range r.lines {
		if keep == nil || keep(line) {
			texts = append(texts, line.Text)
		}
	}
	return texts
}

func (r *record) wantLines(t *testing.T, want ...string) {
	t.Helper()
	if got := r.texts(nil); !slices.Equal(got, want) {
		t.Errorf("the lines are %.200q, want %.200q", got, want)
	}
}

// wantNotes takes a part of each note, in any order.
func (r *record) wantNotes(t *testing.T, want ...string) {
	t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	all := strings.Join(r.notes, "\n")
	if len(r.notes) != len(want) || slices.ContainsFunc(want, func(part string) bool { return !strings.Contains(all, part) }) {
		t.Errorf("the notes are:\n%s\nwant %q", all, want)
	}
}

// follow collects in the background until the test ends.
func (m *model) follow(t *testing.T, request Request) *record {
	out, done := &record{}, make(chan error)
	request.Follow = true
	go func() { done <- collect(t.Context(), m, request, out) }()
	t.Cleanup(func() {
		if err := <-done; !errors.Is(err, context.Canceled) {
			t.Errorf("following ended with %v", err)
		}
	})
	synctest.Wait()
	return out
}

// settle lets every retry and window pass. It takes no real time. The odd part keeps a test's next step
// from falling on one of the finder's looks.
func settle() { time.Sleep(90*time.Second + 123*time.Millisecond) }

func numbered(prefix string, n int) (texts []string) {
	for i := range n {
		texts = append(texts, fmt.Sprint(prefix, i))
	}
	return texts
}
