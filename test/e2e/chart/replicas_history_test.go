package chart

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
	"fleetlens.io/fleetlens/pkg/generated/clientset/versioned"
	"fleetlens.io/fleetlens/test/harness"
)

// replicaRecord makes changes, and looks for them in the history of whichever replica leads.
type replicaRecord struct {
	t         *testing.T
	namespace string
	volumes   [2]string
	// ids has each change's ID, from the replica that led when it was made, by the name of the Service that it created.
	ids map[string]string
}

func newReplicaRecord(t *testing.T, namespace string) *replicaRecord {
	return &replicaRecord{t: t, namespace: namespace, volumes: [2]string{t.TempDir(), t.TempDir()}, ids: map[string]string{}}
}

// onVolume adds to a replica's flags the one that has it record.
func (r *replicaRecord) onVolume(volume int, flags []string) []string {
	return append(slices.Clone(flags), "--history-dir="+r.volumes[volume])
}

// change creates a Service in a member, and waits until the leader has recorded that.
func (r *replicaRecord) change(name string) {
	r.t.Helper()
	_, err := fleet.Member("m1").Client.CoreV1().Services(r.namespace).Create(r.t.Context(), &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone},
	}, metav1.CreateOptions{})
	harness.Must(r.t, err)
	harness.Eventually(r.t, func(ctx context.Context) error {
		changes, err := r.recorded(ctx)
		if i := slices.IndexFunc(changes, func(c searchv1alpha1.Change) bool { return c.Name == name }); i >= 0 {
			r.ids[name] = changes[i].ID
			return nil
		}
		return errors.Join(err, fmt.Errorf("%s is not among %+v", name, changes))
	})
}

// check wants every change so far once, with its first ID. Those that were made while the leader's volume had no
// replica must be the only ones that were found after a gap, which shows that the others were kept.
func (r *replicaRecord) check(when string, missed ...string) {
	r.t.Helper()
	harness.Eventually(r.t, func(ctx context.Context) error {
		changes, err := r.recorded(ctx)
		if err != nil {
			return err
		}
		ids := map[string]string{}
		var afterGap []string
		for _, c := range changes {
			ids[c.Name] = c.ID
			if c.Since != nil {
				afterGap = append(afterGap, c.Name)
			}
		}
		if len(changes) != len(r.ids) || !maps.Equal(ids, r.ids) || !slices.Equal(afterGap, missed) {
			return fmt.Errorf("%s, want %v, and %v found after a gap, got %+v", when, r.ids, missed, changes)
		}
		return nil
	})
}

func (r *replicaRecord) recorded(ctx context.Context) ([]searchv1alpha1.Change, error) {
	config := admin.HostConfig()
	config.WarningHandler = rest.NoWarnings{}
	answer, err := versioned.NewForConfigOrDie(config).SearchV1alpha1().Queries().Create(ctx, &searchv1alpha1.Query{Spec: searchv1alpha1.QuerySpec{
		Kinds: []string{"services"}, Namespaces: []string{r.namespace}, Changes: &searchv1alpha1.ChangesSpec{},
	}}, metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(answer.Status.Changes, func(c searchv1alpha1.Change) bool { return c.Reconstructed }), nil
}
