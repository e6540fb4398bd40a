package replica

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/util/retry"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"fleetlens.io/fleetlens/internal/ingest"
)

const (
	// headroom is how many versions a leader reserves beyond those it has issued. They last it for hours without the
	// host, and are only 100 s of the clock, which is all that a process without the Lease has to go by.
	headroom = 100_000_000
	// maxReservation keeps versions at their 16 digits, and within a JavaScript number.
	maxReservation = 9_000_000_000_000_000

	annotationPrefix = "fleetlens.io/"
)

// record is what a Lease says.
type record struct {
	holder   string
	renewed  time.Time
	duration time.Duration
	// reserved is the highest version that any holder may have issued.
	reserved int64
	// addresses has the holder's listeners, by name.
	addresses map[string]string
	// demands is what the holder caches on demand.
	demands ingest.Marks
	// releasedBy is the last holder if it gave the Lease up, and may still be finishing its requests.
	releasedBy string
	// progress is how far its streams had come.
	progress ingest.Marks
}

// annotations gives the fields that a Lease has no place for. Each is an annotation, in JSON.
func (r *record) annotations() map[string]any {
	return map[string]any{
		"reserved-version": &r.reserved, "addresses": &r.addresses, "on-demand": &r.demands,
		"released-by": &r.releasedBy, "progress": &r.progress,
	}
}

// readRecord passes over an annotation that cannot be read: to refuse the Lease would leave the fleet without a
// leader to repair it.
func readRecord(ctx context.Context, lease *coordinationv1.Lease) record {
	r := record{
		holder:   ptr.Deref(lease.Spec.HolderIdentity, ""),
		renewed:  ptr.Deref(lease.Spec.RenewTime, metav1.MicroTime{}).Time,
		duration: time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second,
	}
	for name, field := range r.annotations() {
		text, found := lease.Annotations[annotationPrefix+name]
		if !found {
			continue
		}
		err := json.Unmarshal([]byte(text), field)
		if r.reserved > maxReservation {
			r.reserved, err = 0, fmt.Errorf("it is above %d", int64(maxReservation))
		}
		if err != nil {
			klog.FromContext(ctx).Error(err, "Ignoring an annotation of the Lease", "annotation", annotationPrefix+name)
		}
	}
	return r
}

// annotate puts the record's annotations on a Lease, and leaves out the empty ones.
func (r record) annotate(lease *coordinationv1.Lease) {
	own := map[string]string{}
	for name, field := range r.annotations() {
		delete(lease.Annotations, annotationPrefix+name)
		text, _ := json.Marshal(field) // strings and numbers always encode
		if strings.Trim(string(text), `{}"`) != "" && string(text) != "null" {
			own[annotationPrefix+name] = string(text)
		}
	}
	maps.Copy(own, lease.Annotations)
	lease.Annotations = own
}

// nextBase returns a base above all that was reserved, and above what a process without a Lease took from the clock.
func nextBase(c Fleet, reserved int64) int64 {
	return max(time.Now().UnixMicro(), reserved+1, c.Version()+1)
}

// Succeed is for a process that serves alone. If replicas have served before it, and it may read their Lease, it
// lifts the cache's versions above theirs, which can be ahead of its clock.
func Succeed(ctx context.Context, leases coordinationclient.LeaseInterface, name string, c Fleet) error {
	clock := c.Base()
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		lease, err := leases.Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
			return nil
		} else if err != nil {
			return err
		}
		r := readRecord(ctx, lease)
		if r.holder != "" {
			klog.FromContext(ctx).Info("The Lease has a holder. If that is running, this process needs --leader-elect too", "holder", r.holder)
		}
		if r.reserved < clock {
			return nil
		}
		c.Rebase(nextBase(c, r.reserved))
		r.reserved = c.Version() + headroom // for the next start, whose clock may be behind as well
		r.annotate(lease)
		_, err = leases.Update(ctx, lease, metav1.UpdateOptions{})
		return err
	})
}
