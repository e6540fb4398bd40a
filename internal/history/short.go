package history

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"hash/crc32"
	"sync"
)

// This file compresses short texts, which nearly all states and changes are. zstd takes several times as long over one,
// and leaves a change half as large again: it cannot refer to the object's name, and has too little text to learn from
// that IDs are hexadecimal.
//
// The result is shortMark, the text's CRC-32, and then steps. A step's first byte is one of these tags plus a count.
const (
	literalTag = 0x00 // count+1 bytes follow as they are
	hexTag     = 0x60 // count+1 bytes follow that stand for two hexadecimal digits each
	// copyTag repeats count+minMatch bytes. The highest count has a varint after it, to be added. Two bytes then say
	// where they begin, counting through the dictionary, the object's name and the text so far.
	copyTag = 0x80

	maxLiteral, maxHex, maxCopyCount = hexTag - literalTag, copyTag - hexTag, 0xff - copyTag
)

const (
	// shortMark is a byte that no zstd frame begins with.
	shortMark = 1
	// maxShort is the most that a name and a text may have together. With the dictionary, it must stay within 64 KiB.
	maxShort = 16 << 10

	minMatch, minHexDigits = 4, 8
	// A copy is looked for at up to deep places in the dictionary. In a text of more than deepUpTo bytes, which is
	// mostly a state that the next change replaces, speed counts for more.
	deep, shallow, deepUpTo = 16, 3, 2 << 10
)

// dictionaryIndex chains the places in the dictionary whose next eight bytes have the same hash. Place 0 ends a chain.
type dictionaryIndex struct {
	last    [1 << 15]uint16
	earlier []uint16
}

func (x *dictionaryIndex) chain(text []byte) *uint16 {
	return &x.last[binary.LittleEndian.Uint64(text)*0x9e3779b97f4a7c15>>(64-15)]
}

var indexOfDictionary = sync.OnceValue(func() *dictionaryIndex {
	x := &dictionaryIndex{earlier: make([]uint16, len(dictionary))}
	for at := range len(dictionary) - 7 {
		chain := x.chain(dictionary[at:])
		x.earlier[at], *chain = *chain, uint16(at)
	}
	return x
})

// shortener holds what one goroutine needs to compress. The zero value is ready.
type shortener struct {
	index *dictionaryIndex
	// text is the name and then the text. seen has the last place in it of four bytes, by their hash.
	text []byte
	seen [1 << 12]uint16
	// resume is where the last copy from the dictionary ended. Its samples leave values out, so the next often begins there.
	resume int
	depth  int
}

// append appends the compressed form of a text about an object of some name.
func (s *shortener) append(dst []byte, name string, plain []byte) []byte {
	dst = binary.LittleEndian.AppendUint32(append(dst, shortMark), crc32.ChecksumIEEE(plain))
	s.index, s.text, s.resume = indexOfDictionary(), append(append(s.text[:0], name...), plain...), 0
	if s.depth = deep; len(plain) > deepUpTo {
		s.depth = shallow
	}
	clear(s.seen[:])
	s.note(0, len(name))
	text, done := s.text, len(name)
	for at := done; at+8 <= len(text); {
		if from, length := s.longestMatch(at); length >= minMatch {
			dst = appendCopy(appendLiteral(dst, text[done:at]), from, length)
			if at += length; from < len(dictionary) {
				s.resume = from + length
			}
			done = at
		} else if digits := hexDigitsIn(text[at:]); digits >= minHexDigits {
			dst = append(appendLiteral(dst, text[done:at]), byte(hexTag+digits/2-1))
			dst, _ = hex.AppendDecode(dst, text[at:at+digits]) // they are digits, and an even number
			s.note(at, at+minMatch)
			at += digits
			done = at
		} else {
			at++
		}
	}
	return appendLiteral(dst, text[done:])
}

func (s *shortener) slot(at int) *uint16 {
	return &s.seen[binary.LittleEndian.Uint32(s.text[at:])*0x9e3779b1>>(32-12)]
}

// note lets later copies begin at some places of the text.
func (s *shortener) note(from, to int) {
	for at := from; at < to && at+minMatch <= len(s.text); at++ {
		*s.slot(at) = uint16(at)
	}
}

// longestMatch returns the best copy that it finds for a place that has eight bytes after it, and notes that place.
func (s *shortener) longestMatch(at int) (from, length int) {
	rest, slot := s.text[at:], s.slot(at)
	from, length = s.resume, commonPrefix(dictionary[s.resume:], rest)
	if earlier := int(*slot); earlier < at {
		if n := commonPrefix(s.text[earlier:], rest); n > length {
			from, length = len(dictionary)+earlier, n
		}
	}
	*slot = uint16(at)
	for place, left := int(*s.index.chain(rest)), s.depth; place != 0 && left > 0 && length < len(rest); place, left = int(s.index.earlier[place]), left-1 {
		if place+length >= len(dictionary) || dictionary[place+length] != rest[length] {
			continue
		}
		if n := commonPrefix(dictionary[place:], rest); n > length {
			from, length = place, n
		}
	}
	return from, length
}

// hexDigitsIn returns how many lower-case digits a text begins with, as far as one step can hold them.
func hexDigitsIn(text []byte) (n int) {
	for n < min(len(text), 2*maxHex) && (text[n]-'0' < 10 || text[n]-'a' < 6) {
		n++
	}
	return n &^ 1
}

func appendLiteral(dst, literal []byte) []byte {
	for len(literal) > 0 {
		n := min(len(literal), maxLiteral)
		dst, literal = append(append(dst, byte(literalTag+n-1)), literal[:n]...), literal[n:]
	}
	return dst
}

func appendCopy(dst []byte, from, length int) []byte {
	count := length - minMatch
	if dst = append(dst, byte(copyTag+min(count, maxCopyCount))); count >= maxCopyCount {
		dst = binary.AppendUvarint(dst, uint64(count-maxCopyCount))
	}
	return binary.LittleEndian.AppendUint16(dst, uint16(from))
}

var errBadShort = fmt.Errorf("%w: a compressed value fails its check", errDamaged)

// expand returns the text that a shortener has compressed. It may use the room of buffer.
func expand(buffer []byte, name string, packed []byte) ([]byte, error) {
	const head = 1 + crc32.Size
	if len(packed) < head {
		return nil, errBadShort
	}
	text := append(buffer[:0], name...)
	for steps := packed[head:]; len(steps) > 0; {
		tag, rest := int(steps[0]), steps[1:]
		switch {
		case tag >= copyTag:
			if text, steps = expandCopy(text, tag-copyTag, rest); text == nil {
				return nil, errBadShort
			}
		case tag >= hexTag && tag-hexTag < len(rest):
			text, steps = hex.AppendEncode(text, rest[:tag-hexTag+1]), rest[tag-hexTag+1:]
		case tag < hexTag && tag-literalTag < len(rest):
			text, steps = append(text, rest[:tag-literalTag+1]...), rest[tag-literalTag+1:]
		default:
			return nil, errBadShort
		}
	}
	if text = append(text[:0], text[len(name):]...); crc32.ChecksumIEEE(text) != binary.LittleEndian.Uint32(packed[1:]) {
		return nil, errBadShort
	}
	return text, nil
}

// expandCopy appends a copy to a text, and returns the steps after it. It returns no text if the copy makes no sense.
func expandCopy(text []byte, count int, steps []byte) (_, rest []byte) {
	if count == maxCopyCount {
		more, size := binary.Uvarint(steps)
		if size <= 0 || more > maxShort {
			return nil, nil
		}
		count, steps = count+int(more), steps[size:]
	}
	length := count + minMatch
	if len(steps) < 2 || len(text)+length > maxShort {
		return nil, nil
	}
	from := int(binary.LittleEndian.Uint16(steps))
	if from+length <= len(dictionary) {
		return append(text, dictionary[from:from+length]...), steps[2:]
	}
	if from -= len(dictionary); from < 0 || from >= len(text) {
		return nil, nil
	}
	for length > 0 { // a copy may reach into what it makes
		n := min(length, len(text)-from)
		text, from, length = append(text, text[from:from+n]...), from+n, length-n
	}
	return text, steps[2:]
}
