// Package logs collects the logs of many containers in many clusters as one log, in order of time. It is a client of
// the API, and only reads. Collect hands lines and notes to an Output, and Printer is the Output of the command.
package logs

import (
	"context"
	"errors"
	"regexp"
	"sync"
	"time"

	"k8s.io/client-go/rest"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// DefaultMaxStreams leaves room under the server's limit of 2,000 streams for one user. A container takes two for a
// moment when it is resumed, and the watches of pods count too.
const DefaultMaxStreams = 500

// Request says which logs to collect.
type Request struct {
	// Scope is the scope, or the member, to read through.
	Scope    string
	Clusters fleetv1alpha1.ClusterSelector
	// Namespaces is empty for all.
	Namespaces []string
	// Subject is the object whose pods are read. Without one, LabelSelector alone picks the pods.
	Subject       Subject
	LabelSelector string
	// Containers is empty for all, init and ephemeral containers included.
	Containers []string

	// Since is zero for no limit.
	Since time.Time
	// Tail is how many of the lines that each container has at the start are read. It is nil for all.
	Tail *int64
	// Grep, if set, keeps only the lines that it matches. It is applied after Tail.
	Grep *regexp.Regexp
	// Previous reads each container's run before the present one. It does not go with Follow.
	Previous bool
	Follow   bool
	// MaxStreams is the most containers that are followed at once. Zero stands for DefaultMaxStreams.
	MaxStreams int
	// MaxContainers, if set, refuses a request that picks more containers at the start.
	MaxContainers int
}

// ErrTooMany is in the error of a request that is past its MaxContainers.
var ErrTooMany = errors.New("too many containers match")

// Source names a container.
type Source struct {
	Cluster   string `json:"cluster"`
	Namespace string `json:"namespace"`
	Pod       string `json:"pod"`
	Container string `json:"container"`
}

// Line is one line of a container's log. Its text is as the container wrote it, control characters included.
type Line struct {
	// Time is by the clock of the container's node. It is zero if the node gives none.
	Time time.Time `json:"time,omitzero"`
	Source
	Text string `json:"message"`
	// Truncated is set if the end of a very long line was dropped, or if the log was cut within the line and could not be read again.
	Truncated bool `json:"truncated,omitempty"`
}

// Output takes what Collect finds. Lines is called from one goroutine and Note from another.
type Output interface {
	// Lines takes the next lines, and must not keep the slice. An error ends Collect.
	Lines([]Line) error
	Note(Note)
}

// Collect reads logs through the fleet whose root is given. With Follow, it goes on until ctx ends.
func Collect(ctx context.Context, root *rest.Config, request Request, out Output) error {
	api, err := newScope(root, request.Scope)
	if err != nil {
		return err
	}
	return collect(ctx, api, request, out)
}

func collect(ctx context.Context, api fleetAPI, request Request, out Output) error {
	c := newCollection(api, request, out)
	defer c.backlog.close()
	defer c.notes.start()()
	ctx, cancel := context.WithCancel(ctx)
	defer c.running.Wait()
	defer cancel()

	finder := newFinder(c)
	if err := finder.start(ctx); err != nil {
		return err
	}
	containers, err := c.pods.begin(ctx)
	if err != nil {
		return err
	}
	if c.Follow {
		c.running.Go(func() { finder.keepLooking(ctx) })
	}
	if err := c.awaitBacklog(ctx, containers); err != nil {
		return err
	}
	c.notes.flush()
	if err := c.backlog.merge(ctx, out); err != nil || !c.Follow {
		return err
	}
	c.backlog.close()
	return mergeLive(ctx, c.live, out)
}

// collection is what the parts of one call of Collect share.
type collection struct {
	Request
	api   fleetAPI
	began time.Time
	notes *notes
	pods  *podSet
	// Lines go to the backlog until that is sealed, and to live from then on.
	backlog *backlog
	live    chan liveLine
	// reads bounds the reads of backlogs, and streams the containers that are followed.
	reads   *turns
	streams chan struct{}
	// running has every goroutine, so that none outlives Collect.
	running sync.WaitGroup
}

func newCollection(api fleetAPI, request Request, out Output) *collection {
	if request.MaxStreams <= 0 {
		request.MaxStreams = DefaultMaxStreams
	}
	c := &collection{
		Request: request, api: api, began: time.Now(), notes: &notes{out: out, said: map[string]bool{}}, backlog: &backlog{room: backlogMemory},
		live: make(chan liveLine, 64), reads: newTurns(request.MaxStreams), streams: make(chan struct{}, request.MaxStreams),
	}
	c.pods = &podSet{collection: c, known: map[podKey]*pod{}}
	return c
}

// pause waits for a time, or until wake is ready. It reports whether ctx is still going.
func pause(ctx context.Context, duration time.Duration, wake <-chan struct{}) bool {
	select {
	case <-ctx.Done():
	case <-wake:
	case <-time.After(duration):
	}
	return ctx.Err() == nil
}
