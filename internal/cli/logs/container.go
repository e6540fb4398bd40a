package logs

import (
	"context"
	"errors"
	"io"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

var errGone = errors.New("the pod is gone")

// container reads one container of one pod, over all its runs. One goroutine owns it.
type container struct {
	*collection
	source Source
	key    podKey
	pod    *pod
	cursor cursor
	// next is the first run that is not known to have been read to its end.
	next int
	// readUpTo is the last run whose followed log ended well. That is how the end of a run looks, but is no proof of it.
	readUpTo int
	// hasFailed is set if the last attempt to follow did. A log that ended well before that may have been cut.
	hasFailed bool
	// firstRun is the run that there was at the start. The run before it is not wanted.
	firstRun run
	// expectsOverlap is set if a resumed log should repeat the last line read, since that line's run is not over.
	// hasGap is set from the start of such a log until it has done so.
	expectsOverlap, hasGap bool
	// unfinished is a last line without a newline. It is held back until it is known that no more of it will come.
	unfinished *Line
	// endings has the last lines of the latest few replies that ended without a newline.
	endings []Line
	// delivered counts the new lines, and order is the latest time among them.
	delivered int
	order     time.Time
	truncates bool

	// queue is nil for a container that was not there at the start. caughtUp is closed once the lines that it had then
	// have been read, or have failed with failure.
	queue    *queue
	caughtUp chan struct{}
	hasLog   bool
	failure  error
}

func newContainer(c *collection, key podKey, p *pod, name string) *container {
	return &container{
		collection: c, key: key, pod: p, source: Source{key.cluster, key.namespace, key.name, name},
		cursor: cursor{floor: c.Since}, readUpTo: -1, firstRun: run{number: -1}, caughtUp: make(chan struct{}),
	}
}

func (c *container) latestRun() run {
	latest, _, _ := c.pods.state(c.pod, c.source.Container)
	return latest
}

// readOnce reads one reply without regard to restarts. With --tail, it is the only read that skips lines.
func (c *container) readOnce(ctx context.Context) error {
	options := corev1.PodLogOptions{Previous: c.Previous, SinceTime: c.cursor.since()}
	isTail := c.Tail != nil && c.cursor.isEmpty()
	if isTail { // even for --tail 0 one line is needed, to know where the new ones begin
		options.TailLines = new(max(*c.Tail, 1))
	}
	s, err := openStream(ctx, c.api, c.source, options)
	if err != nil {
		return err
	}
	defer s.close()
	if c.Follow { // the reader of a pod that has taken this one's name would repeat the lines
		if err := c.checkSamePod(ctx); err != nil {
			return err
		}
	}
	if !isTail || *c.Tail > 0 {
		return c.drain(s, time.Time{})
	}
	line, err := s.next()
	if err == nil || errors.Is(err, errUnfinished) {
		c.cursor.add(line)
		c.expectsOverlap = true
	} else if !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

// resume reads on from the cursor: what is left of the previous run's log, and then the latest run's. opened is called
// once both have answered.
//
// A reply does not say which run it is from, and the pod's status may be behind the kubelet. So the previous log is
// always asked for, and the cursor sorts out what is new. The latest is opened first, which ties it to one run: the
// other way round, a restart between the two requests would skip a run.
func (c *container) resume(ctx context.Context, follow bool, opened func()) error {
	before := c.latestRun()
	latest, err := openStream(ctx, c.api, c.source, corev1.PodLogOptions{Follow: follow && !before.ended, SinceTime: c.cursor.since()})
	if err != nil {
		if ctx.Err() == nil && !errors.Is(err, errSilent) && errors.Is(c.askCluster(ctx), errGone) {
			return errGone
		}
		return err
	}
	defer latest.close()
	previous, err := openStream(ctx, c.api, c.source, corev1.PodLogOptions{Previous: true, SinceTime: c.cursor.since()})
	if err == nil {
		defer previous.close()
	} else if !apierrors.IsBadRequest(err) && !apierrors.IsNotFound(err) { // those say that there is none
		return err
	}
	if err := c.checkSamePod(ctx); err != nil {
		return err
	}
	opened()
	now := c.latestRun()
	// A run that crashes at once pushes out the one before, whose end can then no longer be checked.
	if now.oldest > c.next && c.readUpTo == c.next && !c.hasFailed {
		c.next, c.expectsOverlap = c.next+1, false
	}
	c.hasGap = c.expectsOverlap
	if now.oldest > c.next {
		c.lose("it restarted again before its log was read, and the kubelet keeps only the last two runs")
		c.next = now.oldest
	}
	if previous != nil {
		if err := c.drainPrevious(previous, now); err != nil {
			return err
		}
	}
	if now.number > c.next && previous == nil {
		c.lose("the kubelet no longer has the log of the previous run")
	}
	c.expectsOverlap = c.expectsOverlap && now.number == c.next
	if !c.expectsOverlap && c.cursor.isSetBack() { // the new run's first lines cannot be told from the old ones of their times
		c.lose("it restarted after its node's clock was set back")
	}
	c.next = now.number
	delivered := c.delivered
	err = c.drain(latest, time.Time{})
	if err == nil {
		c.finish(before)
	}
	if err == nil && (latest.options.Follow || before.ended) {
		c.readUpTo = before.number // a restart since then may have come after the request
	} else if c.delivered > delivered || c.unfinished != nil {
		c.readUpTo = now.number - 1
	}
	return err
}

func (c *container) drainPrevious(s *stream, now run) error {
	var notBefore time.Time
	if c.firstRun.hasPrevious && now.number == c.firstRun.number && c.cursor.isEmpty() { // otherwise the cursor rules out the run before the first
		notBefore = c.firstRun.started.Add(time.Second)
	}
	err := c.drain(s, notBefore)
	if _, isRemoved := errors.AsType[kubeletError](err); !isRemoved {
		return err
	} else if now.number > c.next {
		c.lose(err.Error())
	}
	return nil
}

// finish records that a reply has ended well. That proves the run's end only if the run had ended before the request.
func (c *container) finish(before run) {
	if before.ended && before.number == c.next {
		c.next, c.readUpTo, c.expectsOverlap = before.number+1, before.number, false
	}
}

// checkSamePod is called with replies open. They were asked for by the pod's name, which another pod may have by now.
// If no pod has it, they are this one's last.
func (c *container) checkSamePod(ctx context.Context) error {
	if err := c.askCluster(ctx); !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}

// askCluster brings the pod's state up to date. Its error is errGone if the pod was deleted or replaced.
func (c *container) askCluster(ctx context.Context) error {
	object, err := c.api.getPod(ctx, c.source)
	if apierrors.IsForbidden(err) {
		object, err = c.findByList(ctx)
	}
	switch {
	case apierrors.IsNotFound(err):
		return errors.Join(errGone, err)
	case err != nil:
		return err
	case object.UID != c.key.uid:
		return errGone
	}
	c.pods.refresh(c.pod, object)
	return nil
}

// findByList stands in for a get. A list also lacks the pods of a cluster that is away, so only the cluster's own answer
// about the log proves that a pod has gone.
func (c *container) findByList(ctx context.Context) (*corev1.Pod, error) {
	bounded, cancel := context.WithTimeout(ctx, maxSilence)
	defer cancel()
	list, err := c.api.listPods(bounded, selection{clusters: c.key.cluster, namespace: c.key.namespace, name: c.key.name})
	if err != nil {
		return nil, err
	} else if len(list.Items) > 0 {
		return &list.Items[0], nil
	}
	s, err := openStream(ctx, c.api, c.source, corev1.PodLogOptions{TailLines: new(int64(0))})
	if err != nil {
		return nil, err
	}
	s.close()
	return nil, errors.New("the fleet does not list the pod yet")
}
