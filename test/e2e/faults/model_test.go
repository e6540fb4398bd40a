package faults

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/watch"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	"fleetlens.io/fleetlens/test/harness"
)

// modelView is what a list holds: each pod's labels, by "name cluster", which sorts as the fleet does.
type modelView map[string]string

func modelKey(pod *corev1.Pod) string {
	return pod.Name + " " + pod.Annotations[fleetv1alpha1.ClusterKey]
}

// fleetModel changes real members at random, and knows what the fleet should make of that.
type fleetModel struct {
	*testing.T
	rng       *rand.Rand
	namespace string
	pods      corev1client.PodInterface
	stored    modelView
	away      map[string]bool
	steps     int
}

// modelMoment is a first page, and the whole list that it should be the start of.
type modelMoment struct {
	selector string
	page     *corev1.PodList
	want     map[string]modelView // by selector
}

var modelSelectors = []string{"", "app=web"}

func (m *fleetModel) step() {
	ctx, member := m.Context(), fleet.Members[m.rng.IntN(len(fleet.Members))]
	m.steps++
	pod := harness.NewPod(m.namespace, fmt.Sprint("p", m.rng.IntN(4)), "", map[string]string{
		"app": []string{"web", "db"}[m.rng.IntN(2)], "step": strconv.Itoa(m.steps),
	})
	key, direct := pod.Name+" "+member.Name, member.Client.CoreV1().Pods(m.namespace)
	switch dice := m.rng.IntN(12); {
	case m.away[member.Name] && dice < 6:
		harness.Must(m, member.Join(ctx))
		delete(m.away, member.Name)
	case dice == 0 && len(m.away) < 2:
		harness.Must(m, member.Leave(ctx))
		m.away[member.Name] = true
	case m.stored[key] == "":
		_, err := direct.Create(ctx, pod, metav1.CreateOptions{})
		harness.Must(m, err)
		m.stored[key] = labels.FormatLabels(pod.Labels)
	case dice < 4:
		harness.Must(m, direct.Delete(ctx, pod.Name, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}))
		delete(m.stored, key)
	default:
		current, err := direct.Get(ctx, pod.Name, metav1.GetOptions{})
		harness.Must(m, err)
		current.Labels = pod.Labels
		_, err = direct.Update(ctx, current, metav1.UpdateOptions{})
		harness.Must(m, err)
		m.stored[key] = labels.FormatLabels(pod.Labels)
	}
}

func (m *fleetModel) view(selector string) modelView {
	view := maps.Clone(m.stored)
	maps.DeleteFunc(view, func(key, labels string) bool {
		return m.away[strings.Fields(key)[1]] || !strings.Contains(labels, selector)
	})
	return view
}

// readPages follows a first page to the end, and compares the pages, in their order, with a view.
func (m *fleetModel) readPages(ctx context.Context, selector string, page *corev1.PodList, want modelView) error {
	var keys []string
	got, version := modelView{}, page.ResourceVersion
	for {
		for i := range page.Items {
			keys, got[modelKey(&page.Items[i])] = append(keys, modelKey(&page.Items[i])), labels.FormatLabels(page.Items[i].Labels)
		}
		if page.Continue == "" {
			break
		}
		var err error
		if page, err = m.pods.List(ctx, metav1.ListOptions{LabelSelector: selector, Limit: 2, Continue: page.Continue}); err != nil {
			return err
		}
	}
	if !maps.Equal(got, want) || !slices.Equal(keys, slices.Sorted(maps.Keys(want))) || page.ResourceVersion != version {
		return fmt.Errorf("the pages of %q from %s to %s hold %q: %v, want %v", selector, version, page.ResourceVersion, keys, got, want)
	}
	return nil
}

// settle waits until the fleet shows the model, and returns that moment.
func (m *fleetModel) settle() modelMoment {
	moment := modelMoment{selector: modelSelectors[m.rng.IntN(2)], want: map[string]modelView{}}
	for _, selector := range modelSelectors {
		moment.want[selector] = m.view(selector)
	}
	for _, selector := range []string{"", moment.selector} {
		harness.Eventually(m, func(ctx context.Context) (err error) {
			if moment.page, err = m.pods.List(ctx, metav1.ListOptions{LabelSelector: selector, Limit: 2}); err != nil {
				return err
			}
			return m.readPages(ctx, selector, moment.page, moment.want[selector])
		})
	}
	return moment
}

// replay watches from the first moment, cutting the watch now and then, and must pass through all the others.
func (m *fleetModel) replay(moments []modelMoment) {
	ctx, cancel := context.WithTimeout(m.Context(), harness.Timeout)
	defer cancel()
	selector, version := moments[0].selector, moments[0].page.ResourceVersion
	view := maps.Clone(moments[0].want[selector])
	for view["the-end m1"] == "" {
		watcher, err := m.pods.Watch(ctx, metav1.ListOptions{LabelSelector: selector, ResourceVersion: version})
		harness.Must(m, err)
		for left := 1 + m.rng.IntN(12); left > 0 && view["the-end m1"] == ""; left-- {
			event := <-watcher.ResultChan()
			pod, ok := event.Object.(*corev1.Pod)
			if !ok {
				m.Fatalf("the watch of %q from %s got %v", selector, version, event)
			}
			// All versions have the same length, so they compare as text.
			for ; len(moments) > 0 && moments[0].page.ResourceVersion < pod.ResourceVersion; moments = moments[1:] {
				if !maps.Equal(view, moments[0].want[selector]) {
					m.Fatalf("at %s the watch of %q has %v, want %v", version, selector, view, moments[0].want[selector])
				}
			}
			if key := modelKey(pod); pod.ResourceVersion <= version || (event.Type == watch.Added) != (view[key] == "") {
				m.Fatalf("after %s the watch of %q has %v, and gets %s of %s at %s", version, selector, view, event.Type, key, pod.ResourceVersion)
			}
			if version, view[modelKey(pod)] = pod.ResourceVersion, labels.FormatLabels(pod.Labels); event.Type == watch.Deleted {
				delete(view, modelKey(pod))
			}
		}
		watcher.Stop()
	}
}

func TestRandomChangesJoinsAndLeavesAgreeWithAModel(t *testing.T) {
	for _, member := range fleet.Members {
		member.RecoverAfter(t)
	}
	namespace := fleet.NewNamespace(t)
	m := &fleetModel{
		T: t, rng: rand.New(rand.NewPCG(3, 1)), namespace: namespace, pods: admin.Client("all").CoreV1().Pods(namespace),
		stored: modelView{}, away: map[string]bool{},
	}
	var moments []modelMoment
	departures := 0
	for range 70 {
		away := len(m.away)
		m.step()
		departures += max(0, len(m.away)-away)
		moments = append(moments, m.settle())
		old := moments[m.rng.IntN(len(moments))]
		harness.Must(t, m.readPages(t.Context(), old.selector, old.page, old.want[old.selector]))
	}
	if departures < 2 {
		t.Fatalf("only %d members left: this seed tests too little", departures)
	}
	m1 := fleet.Member("m1")
	if m.away["m1"] {
		harness.Must(t, m1.Join(t.Context()))
		delete(m.away, "m1")
		moments = append(moments, m.settle())
	}
	_, err := m1.Client.CoreV1().Pods(namespace).Create(t.Context(),
		harness.NewPod(namespace, "the-end", "", map[string]string{"app": "web"}), metav1.CreateOptions{})
	harness.Must(t, err)
	for from := 0; from < len(moments); from += 7 {
		m.replay(moments[from:])
	}
}
