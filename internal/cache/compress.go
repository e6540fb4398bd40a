package cache

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/klauspost/compress/s2"
)

const (
	// A resource with fewer objects than this saves less than a dictionary takes.
	minObjectsForDictionary = 16
	maxSampleBytes          = 16 << 10
	// Neighbours in a list are often copies of one template, so samples are taken some way apart.
	sampleSpacing = 8
)

// compressor compresses one resource's objects against a dictionary of objects that compressed poorly before.
// It builds a new dictionary whenever the samples have doubled; an entry keeps the one it was made with.
type compressor struct {
	// private is set for Secrets, whose values must not outlive them in a dictionary.
	private bool
	dict    atomic.Pointer[s2.Dict]

	mu         sync.Mutex
	poor       int
	samples    []byte
	builtBytes int
}

func (c *compressor) compress(dst, object []byte) ([]byte, *s2.Dict) {
	dict := c.dict.Load()
	if dict == nil {
		dst = s2.Encode(dst[:cap(dst)], object)
	} else {
		dst = dict.Encode(dst[:cap(dst)], object)
	}
	if !c.private && len(dst) > len(object)/6 {
		c.learn(object)
	}
	return dst, dict
}

func (c *compressor) learn(object []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.poor++
	if c.builtBytes == s2.MaxDictSize || c.poor < minObjectsForDictionary || c.poor%sampleSpacing != 0 {
		return
	}
	c.samples = append(c.samples, object[:min(len(object), maxSampleBytes, s2.MaxDictSize-len(c.samples))]...)
	if len(c.samples) >= min(2*c.builtBytes, s2.MaxDictSize) {
		c.builtBytes = len(c.samples)
		c.dict.Store(s2.MakeDict(slices.Clone(c.samples), nil))
	}
	if c.builtBytes == s2.MaxDictSize {
		c.samples = nil
	}
}
