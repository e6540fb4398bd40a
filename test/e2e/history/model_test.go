//go:build !race

package history

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	"fleetlens.io/fleetlens/test/harness"
)

// model is the value of each name@cluster, and the changes that a record of them must have.
type model struct {
	t         *testing.T
	random    *rand.Rand
	namespace string
	began     time.Time
	values    map[string]string
	changes   []string
	moments   map[time.Time]map[string]string
}

// change makes a few changes in some members, each to another object, so that a list would find them all.
func (m *model) change(members ...string) {
	for _, number := range m.random.Perm(5)[:3] {
		name, member := fmt.Sprint("cm-", number), members[m.random.IntN(len(members))]
		key, changeType := name+"@"+member, "Updated"
		if m.values[key] == "" {
			changeType = "Created"
		} else if m.random.IntN(3) == 0 {
			changeType = "Deleted"
		}
		if m.values[key] = fmt.Sprint("value-", len(m.changes)); changeType == "Deleted" {
			delete(m.values, key)
			harness.Must(m.t, fleet.Member(member).Client.CoreV1().ConfigMaps(m.namespace).Delete(m.t.Context(), name, metav1.DeleteOptions{}))
		} else {
			setValue(m.t, member, m.namespace, name, m.values[key])
		}
		m.changes = append(m.changes, changeType+" "+key)
	}
}

// settle waits until the record has every change once, and notes the moment.
func (m *model) settle() {
	m.t.Helper()
	awaitChanges(m.t, admin, changesIn(m.namespace, m.began, "cm"), m.changes...)
	m.moments[time.Now()] = maps.Clone(m.values)
}

func TestThePastEqualsAModelThroughOutagesRestartsAndKills(t *testing.T) {
	ctx, m2 := t.Context(), fleet.Member("m2")
	m := &model{
		t: t, random: rand.New(rand.NewPCG(21, 5)), namespace: fleet.NewNamespace(t), began: time.Now(),
		values: map[string]string{}, moments: map[time.Time]map[string]string{},
	}
	var inOutage time.Time
	for _, fault := range []func(){
		func() {
			m2.Relay.Stop()
			harness.Eventually(t, func(ctx context.Context) error {
				if ready, err := fleet.Server.Metric(ctx, "fleetlens_member_ready", `member="m2"`); err != nil || ready != 0 {
					return fmt.Errorf("m2 is still ready: %w", err)
				}
				return nil
			})
			m.change("m2")
			inOutage = time.Now()
			harness.Must(t, m2.Relay.Heal())
		},
		func() {
			harness.Must(t, fleet.Server.Stop())
			m.change("m1", "m2")
			harness.Must(t, start(ctx))
		},
		func() {
			// These are not asked for before the kill, since a query has the queue written out.
			m.change("m1", "m2")
			written, killed := len(m.changes), time.Now()
			time.Sleep(1500 * time.Millisecond) // what is promised is a length of time
			fleet.Server.Kill()
			m.change("m1", "m2")
			harness.Must(t, start(ctx))
			spec := changesIn(m.namespace, m.began, "cm")
			spec.Changes.Until = at(killed.Add(time.Second))
			awaitChanges(t, admin, spec, m.changes[:written]...)
		},
	} {
		for range 3 {
			m.change("m1", "m2")
			m.settle()
		}
		fault()
		m.settle()
		harness.Eventually(t, isRecording)
	}

	for moment, want := range m.moments {
		config := then(admin, "all", moment)
		config.WarningHandler = rest.NoWarnings{} // a gap begins when its member last answered a probe, which may be before a moment
		got := map[string]string{}
		for options := (metav1.ListOptions{Limit: 3}); ; {
			page, err := kubernetes.NewForConfigOrDie(config).CoreV1().ConfigMaps(m.namespace).List(ctx, options)
			harness.Must(t, err)
			for _, item := range page.Items {
				got[item.Name+"@"+item.Annotations[fleetv1alpha1.ClusterKey]] = item.Data["value"]
			}
			if options.Continue = page.Continue; page.Continue == "" {
				break
			}
		}
		if !maps.Equal(got, want) {
			t.Errorf("at %s the fleet has %v, want %v", moment, got, want)
		}
	}
	expect(t, fleet.Kubectl(then(admin, "all", inOutage)).In(m.namespace), "get cm", 0, "cluster m2 may be shown as it was at", "!cluster m1")

	spec := changesIn(m.namespace, m.began, "cm")
	status := awaitChanges(t, admin, spec, m.changes...)
	var found int
	for _, c := range status.Changes {
		if c.Since != nil {
			found++
		}
	}
	if status.Complete || len(status.History.Gaps) < 3 || found != 9 || !strings.Contains(strings.Join(status.Warnings, "\n"), "in m2 has a gap from") {
		t.Errorf("%d changes were found after the gaps %+v, with the warnings %q", found, status.History.Gaps, status.Warnings)
	}
	var paged []string
	for spec.Limit = 4; len(paged) < len(m.changes); {
		page := ask(t, admin, spec)
		if paged, spec.Continue = append(summary(page.Changes), paged...), page.Continue; page.Continue == "" {
			break
		}
	}
	if !slices.Equal(paged, summary(status.Changes)) {
		t.Errorf("the pages have %q, want %q", paged, summary(status.Changes))
	}
}
