package cache

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/klauspost/compress/s2"

	"fleetlens.io/fleetlens/internal/object/rawjson"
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

// compress returns an object as two blocks, cut at a given place, and the length of the first.
func (c *compressor) compress(room, object []byte, cut int) (blocks []byte, first int, dict *s2.Dict) {
	encode := s2.Encode
	if dict = c.dict.Load(); dict != nil {
		encode = dict.Encode
	}
	room = slices.Grow(room[:0], s2.MaxEncodedLen(cut)+s2.MaxEncodedLen(len(object)-cut))
	room = room[:cap(room)]
	first = len(encode(room, object[:cut]))
	blocks = room[:first+len(encode(room[first:], object[cut:]))]
	if !c.private && len(blocks) > len(object)/6 {
		c.learn(object)
	}
	return blocks, first, dict
}

func appendDecompressed(dst []byte, block string, dict *s2.Dict) []byte {
	decode := s2.Decode
	if dict != nil {
		decode = dict.Decode
	}
	size, _ := s2.DecodedLen(rawjson.Bytes(block))
	dst = slices.Grow(dst, size)
	if _, err := decode(dst[len(dst):len(dst)+size], rawjson.Bytes(block)); err != nil {
		panic("cache: cannot decompress what this process compressed: " + err.Error())
	}
	return dst[:len(dst)+size]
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
