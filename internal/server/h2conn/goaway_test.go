package h2conn

import (
	"bytes"
	"errors"
	"io"
	"math"
	"math/rand/v2"
	"testing"
	"testing/synctest"

	"golang.org/x/net/http2"
)

func TestGoAwayComesOnceAndBreaksNoFrame(t *testing.T) { synctest.Test(t, goAwayAtRandom) }

func goAwayAtRandom(t *testing.T) {
	for seed := range uint64(300) {
		rng := rand.New(rand.NewPCG(seed, 1))
		var original, written bytes.Buffer
		framer := http2.NewFramer(&original, nil)
		err := framer.WriteSettings()
		for stream := uint32(1); stream < 8; stream += 2 {
			split := rng.IntN(2) == 0
			err = errors.Join(err, framer.WriteHeaders(http2.HeadersFrameParam{StreamID: stream, BlockFragment: []byte{0x88}, EndHeaders: !split}))
			if split {
				err = errors.Join(err, framer.WriteContinuation(stream, true, nil))
			}
			err = errors.Join(err, framer.WriteData(stream, true, make([]byte, rng.IntN(2)*rng.IntN(300))))
		}
		if err != nil {
			t.Fatal(err)
		}

		w, at := &frameWriter{out: &written}, rng.IntN(original.Len())*rng.IntN(2)
		for rest := original.Bytes(); len(rest) > 0; {
			if written.Len() >= at {
				w.goAway()
			}
			n, _ := w.Write(rest[:min(len(rest), 1+rng.IntN(12))])
			rest = rest[n:]
		}
		w.goAway()

		var others []byte
		all, goAways := bytes.Clone(written.Bytes()), 0
		for reader := http2.NewFramer(nil, &written); ; { // it refuses a frame within a block of headers
			start := len(all) - written.Len()
			frame, err := reader.ReadFrame()
			if errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				t.Fatalf("seed %d: %v", seed, err)
			}
			if goAway, ok := frame.(*http2.GoAwayFrame); ok && start > 0 && goAway.LastStreamID == math.MaxInt32 {
				goAways++
			} else {
				others = append(others, all[start:len(all)-written.Len()]...)
			}
		}
		if goAways != 1 || !bytes.Equal(others, original.Bytes()) {
			t.Fatalf("seed %d: there are %d GOAWAYs, or the other frames have changed", seed, goAways)
		}
	}
}
