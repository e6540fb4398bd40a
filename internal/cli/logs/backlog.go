package logs

import (
	"cmp"
	"container/heap"
	"context"
	"encoding/binary"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// backlogMemory is how much of the backlog is kept in memory. The rest goes to a temporary file.
	backlogMemory = 32 << 20
	// blockBytes is how much of one container's lines is stored, and later loaded, at a time.
	blockBytes = 16 << 10
	// batchBytes is about how much text the Output is given at once.
	batchBytes = 64 << 10
)

// backlog stores the lines that the containers have at the start, to merge them once all are there. Merging the
// replies as they come would need all of them open at once, and the server cuts off a reply that waits for its turn.
type backlog struct {
	// progress counts the lines of the containers that have not caught up, including those that are not kept.
	progress atomic.Int64

	mu     sync.Mutex
	queues []*queue
	// isSealed is set when the merge begins. From then on, only the merge touches the queues and the file.
	isSealed bool
	// room is what is left of the memory.
	room    int
	file    *os.File
	size    int64
	failure error
}

// queue is one container's lines, in the order that it wrote them.
type queue struct {
	source Source
	// rank settles the order of lines that have the same time.
	rank   int
	blocks []block
	// open is the block that is being filled or, in the merge, read. head is the line that the merge has come to.
	open []byte
	head Line
}

// block is encoded lines, either in data or at an offset in the file.
type block struct {
	data   []byte
	offset int64
	size   int
}

func (b *backlog) newQueue(source Source) *queue {
	b.mu.Lock()
	defer b.mu.Unlock()
	q := &queue{source: source, rank: len(b.queues)}
	b.queues = append(b.queues, q)
	return q
}

// add reports false if the line is too late for the backlog, or has no queue.
func (b *backlog) add(q *queue, line Line) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.isSealed || q == nil {
		return false
	}
	if q.open = appendLine(q.open, line); len(q.open) >= blockBytes {
		b.store(q)
	}
	return true
}

func (b *backlog) store(q *queue) {
	stored := block{offset: b.size, size: len(q.open)}
	if stored.size <= b.room {
		stored.data = slices.Clone(q.open)
		b.room -= stored.size
	} else if b.failure == nil {
		b.failure = b.write(q.open)
	}
	q.blocks, q.open = append(q.blocks, stored), nil
}

func (b *backlog) write(data []byte) (err error) {
	if b.file == nil {
		if b.file, err = os.CreateTemp("", "fleetlens-logs-"); err != nil {
			return err
		}
		// Logs can hold secrets, so not even a crash should leave them behind. On Windows this fails, and close removes it.
		os.Remove(b.file.Name())
	}
	b.size += int64(len(data))
	_, err = b.file.Write(data)
	return err
}

func (b *backlog) close() {
	if b.file != nil {
		b.file.Close()
		os.Remove(b.file.Name())
		b.file = nil
	}
}

// merge seals the backlog, and hands on its lines in order of time.
func (b *backlog) merge(ctx context.Context, out Output) error {
	b.mu.Lock()
	b.isSealed = true
	b.mu.Unlock()
	if b.failure != nil {
		return fmt.Errorf("the logs do not fit in memory, and the temporary file failed: %w: ask for less with --since, --tail or --grep", b.failure)
	}
	var heads queueHeap
	for _, q := range b.queues {
		if len(q.open) > 0 {
			q.blocks, q.open = append(q.blocks, block{data: q.open}), nil
		}
		if more, err := b.advance(q); err != nil {
			return err
		} else if more {
			heap.Push(&heads, q)
		}
	}
	b.queues = nil
	for batch := []Line(nil); len(heads) > 0; batch = batch[:0] {
		for size := 0; size < batchBytes && len(heads) > 0; size += batch[len(batch)-1].size() {
			batch = append(batch, heads[0].head)
			if more, err := b.advance(heads[0]); err != nil {
				return err
			} else if more {
				heap.Fix(&heads, 0)
			} else {
				heap.Pop(&heads)
			}
		}
		if err := cmp.Or(ctx.Err(), out.Lines(batch)); err != nil {
			return err
		}
	}
	return nil
}

// advance moves a queue's head to its next line, if it has one.
func (b *backlog) advance(q *queue) (more bool, err error) {
	if len(q.open) == 0 {
		if len(q.blocks) == 0 {
			q.blocks, q.open, q.head = nil, nil, Line{}
			return false, nil
		}
		next := q.blocks[0]
		if q.blocks, q.open = q.blocks[1:], next.data; next.data == nil {
			q.open = make([]byte, next.size)
			if _, err := b.file.ReadAt(q.open, next.offset); err != nil {
				return false, err
			}
		}
	}
	q.head, q.open = cutLine(q.open)
	q.head.Source = q.source
	return true, nil
}

// A stored line is its seconds, its nanoseconds, its length, whether it is truncated, and its text.
const headerBytes = 8 + 4 + 4 + 1

func appendLine(data []byte, line Line) []byte {
	data = binary.LittleEndian.AppendUint64(data, uint64(line.Time.Unix()))
	data = binary.LittleEndian.AppendUint32(data, uint32(line.Time.Nanosecond()))
	data = binary.LittleEndian.AppendUint32(data, uint32(len(line.Text)))
	var truncated byte
	if line.Truncated {
		truncated = 1
	}
	return append(append(data, truncated), line.Text...)
}

func cutLine(data []byte) (_ Line, rest []byte) {
	seconds, nanoseconds := binary.LittleEndian.Uint64(data), binary.LittleEndian.Uint32(data[8:])
	end := headerBytes + binary.LittleEndian.Uint32(data[12:])
	return Line{Time: time.Unix(int64(seconds), int64(nanoseconds)).UTC(), Truncated: data[16] == 1, Text: string(data[headerBytes:end])}, data[end:]
}

// size is about how much memory a line takes.
func (l Line) size() int { return len(l.Text) + 160 }

// queueHeap has the queue with the earliest head first.
type queueHeap []*queue

func (h queueHeap) Len() int      { return len(h) }
func (h queueHeap) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *queueHeap) Push(q any)   { *h = append(*h, q.(*queue)) }

func (h queueHeap) Less(i, j int) bool {
	return cmp.Or(h[i].head.Time.Compare(h[j].head.Time), h[i].rank-h[j].rank) < 0
}

func (h *queueHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
