package proxy

import (
	"sync"

	"fleetlens.io/fleetlens/internal/cache"
)

// isLarge reports whether an object is too large for each reply to have a copy, which a client that stops reading
// would keep in memory.
func isLarge(e *cache.Entry) bool { return e.JSONSize() >= chunkBytes }

// largeObjects has the JSON of the large objects that are being sent, once for all the replies that send each.
type largeObjects struct {
	mu    sync.Mutex
	texts map[largeKey]*largeText
}

type largeKey struct {
	entry     *cache.Entry
	version   int64
	qualified bool
}

type largeText struct {
	get   func() []byte
	users int
}

// share returns a text that must not be changed, and calls encode for it unless another reply already has.
func (l *largeObjects) share(key largeKey, encode func() []byte) (_ []byte, release func()) {
	l.mu.Lock()
	text := l.texts[key]
	if text == nil {
		text = &largeText{get: sync.OnceValue(encode)}
		l.texts[key] = text
	}
	text.users++
	l.mu.Unlock()
	return text.get(), func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		text.users--
		if text.users == 0 {
			delete(l.texts, key)
		}
	}
}
