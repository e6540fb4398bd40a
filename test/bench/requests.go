package main

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/tidwall/gjson"
)

// Rounds of requests that take about a second, and about a millisecond.
const (
	slowRounds  = 5
	quickRounds = 101
)

// againstPeers races the server, the members in turn, further contenders, and last karmada-search if there is one.
func (s *site) againstPeers(ctx context.Context, rounds int, q question, further ...timed) ([]time.Duration, error) {
	want := q.answer(s.shape)
	contenders := append([]timed{q.of(ctx, want, s.server), q.cached().of(ctx, want, s.direct...)}, further...)
	if s.karmada != nil && !q.notKarmada {
		if err := s.karmada.sync(ctx); err != nil {
			return nil, err
		}
		// This is its fastest form: from its cache, in one page.
		contenders = append(contenders, q.with("resourceVersion", "0").of(ctx, want, s.karmada.server))
	}
	return race(rounds, contenders...)
}

func (b *bench) fullList(ctx context.Context, sites ...*site) error {
	s, q := sites[0], everything()
	reply, _, err := s.server.fetch(ctx, allPods, acceptJSON, "")
	if err != nil {
		return err
	}
	if !json.Valid(reply) {
		return errors.New("the list is not JSON")
	}
	stored, ca := bytes.Clone(reply), s.fleet.Host.CA
	plain := startTLS(ca, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(stored) }))
	defer plain.Close()
	took, err := s.againstPeers(ctx, slowRounds, q, q.of(ctx, q.answer(s.shape), dial(plain.URL, &tls.Config{RootCAs: ca.Pool()})))
	if err != nil {
		return err
	}
	name := "list all as JSON, " + size(int64(len(stored)))
	b.add(s, row{
		name: name, measured: span(took[0]), baseline: "stored bytes over TLS: " + span(took[2]),
		ratio: times(ratio(took[0], took[2])), target: "at most 2×", verdict: verdict(took[0] <= 2*took[2]),
	})
	b.add(s, row{name: name, measured: span(took[0]), baseline: "members in turn: " + span(took[1]), ratio: speedup(took[0], took[1])})
	if s.karmada != nil {
		b.add(s, row{
			name: name, measured: span(took[0]), baseline: "karmada-search: " + span(took[3]),
			ratio: speedup(took[0], took[3]), target: "10× faster", verdict: verdict(10*took[0] <= took[3]),
		})
	}
	return nil
}

func (b *bench) fiveTimesFaster(ctx context.Context, s *site, rounds int, q question) error {
	took, err := s.againstPeers(ctx, rounds, q)
	if err != nil {
		return err
	}
	name := fmt.Sprintf("%s, %s pods", q.name, count(len(q.answer(s.shape))))
	b.add(s, row{
		name: name, measured: span(took[0]), baseline: "members in turn: " + span(took[1]),
		ratio: speedup(took[0], took[1]), target: "5× faster", verdict: verdict(5*took[0] <= took[1]),
	})
	if s.karmada != nil && !q.notKarmada {
		b.add(s, row{name: name, measured: span(took[0]), baseline: "karmada-search: " + span(took[2]), ratio: speedup(took[0], took[2])})
	}
	return nil
}

func (b *bench) pagedTables(ctx context.Context, sites ...*site) error {
	q := everything().with("limit", "500")
	q.name, q.tables, q.notKarmada = "paged Tables", true, true
	return b.fiveTimesFaster(ctx, sites[0], slowRounds, q)
}

func (b *bench) selections(ctx context.Context, sites ...*site) error {
	for _, q := range selections() {
		if err := b.fiveTimesFaster(ctx, sites[0], quickRounds, q); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) selectionsAtTenfold(ctx context.Context, sites ...*site) error {
	small, large := sites[0], sites[1]
	for _, q := range selections() {
		want := q.answer(small.shape)
		took, err := race(quickRounds, q.of(ctx, want, large.server), q.of(ctx, want, small.server))
		if err != nil {
			return err
		}
		slowdown := ratio(took[0], took[1])
		b.add(large, row{
			name: q.name + ", at ten times the pods", measured: span(took[0]), baseline: fmt.Sprintf("%s: %s", small.shape, span(took[1])),
			ratio: times(slowdown), target: "at most 1.5×", verdict: verdict(slowdown <= 1.5),
		})
	}
	return nil
}

func (b *bench) liveGet(ctx context.Context, sites ...*site) error {
	return b.addedToMember(sites[0], "live get", func(server *client) (time.Duration, error) {
		reply, took, err := server.fetch(ctx, pathOf(changing), acceptJSON, "")
		if err == nil && gjson.GetBytes(reply, "metadata.uid").Str != changing.UID() {
			err = fmt.Errorf("%s answered with another pod: %s", server.url, reply)
		}
		return took, err
	})
}

func (b *bench) write(ctx context.Context, sites ...*site) error {
	s := sites[0]
	return b.addedToMember(s, "write", func(server *client) (time.Duration, error) { return s.change(ctx, server) })
}

func (b *bench) addedToMember(s *site, name string, ask func(*client) (time.Duration, error)) error {
	took, err := race(quickRounds,
		func() (time.Duration, error) { return ask(s.server) },
		func() (time.Duration, error) { return ask(s.direct[changing.Member]) })
	if err != nil {
		return err
	}
	b.add(s, row{
		name: name, measured: span(took[0]), baseline: "the member: " + span(took[1]),
		ratio: times(ratio(took[0], took[1])), target: "at most 2×", verdict: verdict(took[0] <= 2*took[1]),
	})
	return nil
}

// newcomer times all that a caller waits for: the handshake, the host's decision, the members' and the list.
func (b *bench) newcomer(ctx context.Context, sites ...*site) error {
	s, q, callers := sites[0], everything(), 0
	want := q.answer(s.shape)
	member := dial(s.fakes[0].server.URL, &tls.Config{RootCAs: s.fleet.Host.CA.Pool()})
	defer member.close()
	took, err := race(3*slowRounds, func() (time.Duration, error) {
		callers++
		server, err := s.caller(fmt.Sprint("newcomer-", callers))
		if err != nil {
			return 0, err
		}
		defer server.close()
		server.reply.Grow(s.total() * 8 * kilobyte)
		return q.of(ctx, want, server)()
	}, func() (time.Duration, error) {
		_, took, err := member.fetch(ctx, "/version", acceptJSON, "")
		return took, err
	})
	if err != nil {
		return err
	}
	b.add(s, row{
		name: "a new caller's first list, members at " + span(s.delay), measured: span(took[0]), baseline: "a round trip: " + span(took[1]),
		ratio: times(ratio(took[0], took[1])), target: "under 3×", verdict: verdict(took[0] < 3*took[1]),
	})
	return nil
}
