package tlsbatch

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"testing"
	"testing/synctest"
)

// Each burst is read before the next is written, so one that is held for ever is a deadlock.
func TestEveryByteArrivesInOrderWhateverEndsABurst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := rand.NewChaCha8([32]byte{})
		random := rand.New(source)
		near, far := net.Pipe()
		defer near.Close()
		c := &conn{Conn: near}
		for range 100 {
			var records [][]byte
			for range 1 + random.IntN(20) {
				record := make([]byte, []int{1, 100, fullRecord + 22, fullRecord + 22, fullRecord + 22}[random.IntN(5)])
				_, _ = source.Read(record)
				records = append(records, record)
			}
			go func() {
				for _, record := range records {
					if n, err := c.Write(record); n != len(record) || err != nil {
						t.Errorf("wrote %d of %d: %v", n, len(record), err)
					}
				}
			}()
			want := bytes.Join(records, nil)
			got := make([]byte, len(want))
			if _, err := io.ReadFull(far, got); err != nil || !bytes.Equal(got, want) {
				t.Fatalf("a burst of %d bytes was changed: %v", len(want), err)
			}
			synctest.Wait()
		}
	})
}

func TestFullRecordsGoInOneWriteAndItsFailureIsReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		c, full, failure := &conn{Conn: near}, make([]byte, fullRecord+22), make(chan error)
		go func() {
			var err error
			for err == nil {
				_, err = c.Write(full)
			}
			failure <- err
		}()
		if n, _ := far.Read(make([]byte, 2*maxHeld)); n != maxHeld/len(full)*len(full) {
			t.Errorf("the first write has %d bytes, want as many records as fit in %d", n, maxHeld)
		}
		far.Close()
		if err := <-failure; !errors.Is(err, io.ErrClosedPipe) {
			t.Errorf("writing to a closed connection: %v", err)
		}
	})
}
