package history

import (
	"encoding/binary"
	"fmt"
	"math/bits"
)

// A delta makes one text from another. It is a series of steps, each of which is three things: some bytes after their
// length, how many bytes to copy from the other text, and how far those are from the end of the last copy.

const (
	// minCopy is the shortest copy that is worth a step.
	minCopy = 16
	// stride is how far apart the places in the base are that a copy is looked for at.
	stride = 8
)

// appendDelta appends what makes target from base.
func appendDelta(dst, base, target []byte) []byte {
	var room [2048]int32
	places := room[:]
	if wanted := 1 << bits.Len(uint(2*len(base)/stride)); wanted > len(room) {
		places = make([]int32, wanted)
	}
	slot := func(text []byte) *int32 {
		mixed := (binary.LittleEndian.Uint64(text) ^ bits.RotateLeft64(binary.LittleEndian.Uint64(text[8:]), 29)) * 0x9e3779b97f4a7c15
		return &places[mixed>>32&uint64(len(places)-1)]
	}
	for at := 0; at+minCopy <= len(base); at += stride {
		*slot(base[at:]) = int32(at)
	}
	done, copied := 0, 0 // the ends, in target and in base, of the last copy
	for at := 0; at+minCopy <= len(target); {
		// Most changes put a value in the place of one as long, so the base is first tried at the same distance.
		from := min(copied+at-done, len(base))
		length := commonPrefix(base[from:], target[at:])
		if length < minCopy {
			from = int(*slot(target[at:]))
			length = commonPrefix(base[from:], target[at:])
		}
		if length < minCopy {
			at++
			continue
		}
		for at > done && from > 0 && base[from-1] == target[at-1] {
			at, from, length = at-1, from-1, length+1
		}
		dst = appendStep(dst, target[done:at], length, from-copied)
		at += length
		done, copied = at, from+length
	}
	return appendStep(dst, target[done:], 0, 0)
}

func appendStep(dst, literal []byte, length, distance int) []byte {
	dst = append(binary.AppendUvarint(dst, uint64(len(literal))), literal...)
	return binary.AppendVarint(binary.AppendUvarint(dst, uint64(length)), int64(distance))
}

func commonPrefix(a, b []byte) (n int) {
	for ; n+8 <= min(len(a), len(b)); n += 8 {
		if differing := binary.LittleEndian.Uint64(a[n:]) ^ binary.LittleEndian.Uint64(b[n:]); differing != 0 {
			return n + bits.TrailingZeros64(differing)/8
		}
	}
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}

// applyDelta appends the text that a delta makes from base.
func applyDelta(dst, base, delta []byte) ([]byte, error) {
	next := func() int64 {
		value, size := binary.Uvarint(delta)
		if size <= 0 || value > 1<<32 {
			return -1
		}
		delta = delta[size:]
		return int64(value)
	}
	for copied := int64(0); len(delta) > 0; {
		literal := next()
		if literal < 0 || literal > int64(len(delta)) {
			return nil, errBadDelta
		}
		dst, delta = append(dst, delta[:literal]...), delta[literal:]
		length := next()
		distance, size := binary.Varint(delta)
		if copied += distance; length < 0 || size <= 0 || copied < 0 || copied > int64(len(base))-length {
			return nil, errBadDelta
		}
		dst, delta, copied = append(dst, base[copied:copied+length]...), delta[size:], copied+length
	}
	return dst, nil
}

var errBadDelta = fmt.Errorf("%w: a change does not fit its object", errDamaged)
