package onboard

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"fleetlens.io/fleetlens/internal/cli/doctor"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// answersInARow is how often the fleet must answer before it is believed. A host may have several API servers, each of
// which finds a new APIService's pods at its own pace.
const answersInARow = 3

// awaitReady waits until the server says that the member is ready, and a request through the host gets that far too.
func (j *Join) awaitReady(ctx context.Context) error {
	deadline := time.Now().Add(j.Timeout)
	var ready *metav1.Condition
	var spec fleetv1alpha1.ClusterSpec
	err := wait.PollUntilContextTimeout(ctx, pollInterval, j.Timeout, true, func(ctx context.Context) (bool, error) {
		cluster, err := j.Host.fleet.FleetV1alpha1().Clusters().Get(ctx, j.Name, metav1.GetOptions{})
		if err != nil {
			return false, err
		}
		if c := meta.FindStatusCondition(cluster.Status.Conditions, fleetv1alpha1.ConditionReady); c != nil && c.ObservedGeneration == cluster.Generation {
			ready, spec = c, cluster.Spec
		}
		return ready != nil && ready.Status == metav1.ConditionTrue, nil
	})
	switch {
	case err == nil:
		return j.awaitServed(ctx, max(time.Until(deadline), 5*time.Second))
	case ctx.Err() != nil:
		return ctx.Err()
	case ready != nil:
		return fmt.Errorf("%s has joined, but is not ready: %s\n%s", j.Name, ready.Message, doctor.Remedy(j.Name, spec, *ready))
	case time.Now().After(deadline): // err is only about the last request, and may blame the client's rate limit
		return fmt.Errorf("%s has joined, but the server has not reported on it in %s\nRun fleetlens doctor to see whether the server is running", j.Name, j.Timeout)
	}
	return fmt.Errorf("%s has joined, but the server has not reported on it (%w)\nRun fleetlens doctor to see whether the server is running", j.Name, err)
}

func (j *Join) awaitServed(ctx context.Context, timeout time.Duration) error {
	answers, last := 0, context.DeadlineExceeded
	err := wait.PollUntilContextTimeout(ctx, pollInterval, timeout, true, func(ctx context.Context) (bool, error) {
		switch err := j.checkServed(ctx); {
		case err == nil:
			answers++
		case ctx.Err() == nil:
			answers, last = 0, err
		}
		return answers == answersInARow, nil
	})
	if err != nil && ctx.Err() == nil {
		return fmt.Errorf("%s has joined, but the host does not pass requests on to the server: %w\nRun fleetlens doctor to find the cause", j.Name, last)
	}
	return err
}

func (j *Join) checkServed(ctx context.Context) error {
	m, err := j.Host.fleet.SearchV1alpha1().Members().Get(ctx, j.Name, metav1.GetOptions{})
	if apierrors.IsForbidden(err) { // anyone may ask this, and the host passes it on
		return j.Host.kube.Discovery().RESTClient().Get().AbsPath("/apis", searchv1alpha1.SchemeGroupVersion.String()).MaxRetries(0).Do(ctx).Error()
	} else if err == nil && !meta.IsStatusConditionTrue(m.Status.Conditions, fleetv1alpha1.ConditionReady) {
		return fmt.Errorf("the server that answers does not have %s ready", j.Name)
	}
	return err
}
