package rawjson

import (
	"encoding/binary"
	"math/bits"
)

// Cut splits text after the value that it starts with. It is several times faster than gjson at passing over a
// value, which is most of what is done with an object.
func Cut(text string) (value, rest string) {
	end := valueEnd(Bytes(text))
	return text[:end], text[end:]
}

// Next returns text from its next key, value or closing bracket on.
func Next(text string) string {
	for text != "" && (text[0] <= ' ' || text[0] == ',' || text[0] == ':') {
		text = text[1:]
	}
	return text
}

// More reports whether text, as Next returned it, starts with a key or a value.
func More(text string) bool {
	return text != "" && text[0] != '}' && text[0] != ']'
}

// nesting is what a byte outside a string adds to the depth.
var nesting = [256]int8{'{': 1, '[': 1, '}': -1, ']': -1}

func valueEnd(text []byte) int {
	if len(text) > 0 && text[0] != '"' && nesting[text[0]] <= 0 {
		end := 1
		for end < len(text) && text[end] > ' ' && text[end] != ',' && nesting[text[end]] == 0 {
			end++
		}
		return end
	}
	for i, depth := 0, 0; i < len(text); {
		if c := text[i]; c == '"' {
			i = stringEnd(text, i+1)
		} else {
			i, depth = i+1, depth+int(nesting[c])
		}
		if depth == 0 {
			return i
		}
	}
	return len(text)
}

// stringEnd returns the place after the quote that ends the string in which i is.
func stringEnd(text []byte, i int) int {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for i < len(text) {
		if i+8 <= len(text) {
			// Eight bytes at a time. The lowest bit that is set marks the first quote or backslash among them.
			word := binary.LittleEndian.Uint64(text[i:])
			quotes, slashes := word^('"'*ones), word^('\\'*ones)
			found := ((quotes-ones)&^quotes | (slashes-ones)&^slashes) & highs
			if found == 0 {
				i += 8
				continue
			}
			i += bits.TrailingZeros64(found) / 8
		}
		switch text[i] {
		case '"':
			return i + 1
		case '\\':
			i++
		}
		i++
	}
	return len(text)
}
