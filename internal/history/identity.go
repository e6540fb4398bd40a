package history

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"fleetlens.io/fleetlens/internal/member"
)

// Identity tells a member from another cluster that has had its name.
type Identity struct {
	Name string
	// UID is that of the Cluster on the host, and Target a digest of where the member is reached.
	UID, Target string
	// SystemUID is that of its Namespace kube-system, if the reader may learn it. It outweighs Target.
	SystemUID string
}

type identified struct {
	Identity
	// isFresh is false from the start of an outage, after which another cluster may answer.
	isFresh bool
}

// Identify says which cluster a member is. Until then, nothing of it is recorded or read.
func (r *Recorder) Identify(memberID uint64, identity Identity) {
	defer r.progress.Notify()
	r.mu.Lock()
	defer r.mu.Unlock()
	was := r.members[memberID]
	r.members[memberID] = &identified{identity, true}
	for t := range r.tracks {
		if t.Member != memberID {
			continue
		}
		if isCurrent := t.isCurrent; was != nil && was.Identity != identity {
			t.pause(r.now(), "another cluster has taken its place")
			t.isCurrent, t.inStep = isCurrent, false
		}
		t.catchUp()
	}
}

// Follow identifies a member each time that it becomes ready, until ctx ends.
func (r *Recorder) Follow(ctx context.Context, m *member.Member) {
	defer r.withMember(m.ID, func(*identified) { delete(r.members, m.ID) })
	for m.WaitReady(ctx) {
		readySince, spec := m.Health().ReadySince, m.Spec()
		uid, err := systemUID(ctx, m)
		if err != nil {
			return
		}
		r.Identify(m.ID, Identity{Name: m.Name, UID: string(spec.UID), Target: fmt.Sprintf("%.16x", sha256.Sum256([]byte(spec.Target))), SystemUID: uid})
		if !m.Wait(ctx, func() bool { return !m.Health().Ready() || !m.Health().ReadySince.Equal(readySince) }) {
			return
		}
		r.withMember(m.ID, func(known *identified) { known.isFresh = false })
	}
}

func (r *Recorder) withMember(id uint64, do func(*identified)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if known := r.members[id]; known != nil {
		do(known)
	}
}

// systemUID lists by name, since a reader has no right to get. It returns "" if the member refuses. After any other
// failure it asks again, until ctx ends: without the UID, a new cluster at the same address would pass for the old.
func systemUID(ctx context.Context, m *member.Member) (string, error) {
	const timeout = 5 * time.Second
	retry := member.NewRetry(ctx, maxRetry, "Not recording a member until it says which cluster it is")
	for {
		asking, cancel := context.WithTimeout(ctx, timeout)
		var body []byte
		//nolint:bodyclose // ReadAll closes it
		resp, err := m.Read(member.NewRequest(asking, http.MethodGet, "/api/v1/namespaces", url.Values{"fieldSelector": {"metadata.name=kube-system"}}, nil))
		if err == nil {
			body, err = member.ReadAll(resp)
		}
		if cancel(); err == nil || isRefusal(err) {
			return gjson.GetBytes(body, "items.0.metadata.uid").Str, nil
		} else if !retry.Pause(err) || !m.WaitReady(ctx) {
			return "", err
		}
	}
}

func isRefusal(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsNotFound(err) || apierrors.IsBadRequest(err) || apierrors.IsMethodNotSupported(err)
}

// findMember returns a cluster's row in the record, or 0.
func findMember(tx *sql.Tx, who Identity) (id int64, _ error) {
	err := tx.QueryRow(`SELECT id FROM members WHERE name = ?1 AND uid = ?2
		AND iif(system_uid != '' AND ?4 != '', system_uid = ?4, target = ?3) ORDER BY id DESC`, who.Name, who.UID, who.Target, who.SystemUID).Scan(&id)
	if errors.Is(err, sql.ErrNoRows) {
		return 0, nil
	}
	return id, err
}

// saveMember returns a cluster's row in the record, which it makes or brings up to date.
func saveMember(tx *sql.Tx, who Identity) (id int64, err error) {
	if id, err = findMember(tx, who); err != nil {
		return 0, err
	}
	err = tx.QueryRow(`INSERT INTO members (id, name, uid, target, system_uid) VALUES (nullif(?, 0), ?, ?, ?, ?)
		ON CONFLICT (id) DO UPDATE SET target = excluded.target, system_uid = iif(excluded.system_uid = '', system_uid, excluded.system_uid)
		RETURNING id`, id, who.Name, who.UID, who.Target, who.SystemUID).Scan(&id)
	return id, err
}
