package sample

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
	"fleetlens.io/fleetlens/pkg/generated/clientset/versioned"
	"fleetlens.io/fleetlens/test/harness"
)

const (
	checkout       = "checkout"
	primaryAddress = "orders-primary.default.svc"
	replicaAddress = "orders-replica.default.svc"
)

// Past is what FillWithPast leaves.
type Past struct {
	// WellAt is a whole second at which checkout was still well.
	WellAt time.Time
	// Logs are those of the pods that are healthy now.
	Logs []*harness.Log
}

// FillWithPast is Fill for a server that records. checkout starts well, and then some changes are made, of which one
// breaks it in m2. They are real writes, at the real time. The user makes one through the fleet.
func FillWithPast(ctx context.Context, fleet *harness.Fleet, user *harness.User) (Past, error) {
	mailer := app{namespace: "default", name: "mailer", version: "3.1.0", replicas: 1, isWorker: true}
	logs, err := fill(ctx, fleet, sitesBeforeTheFault(mailer))
	if err != nil {
		return Past{}, err
	}
	if err := awaitRecord(ctx, user, isRecording); err != nil {
		return Past{}, err
	}

	mailer.version = "3.1.1"
	for _, member := range fleet.Members {
		p := &populator{Member: member}
		if err := p.rollOut(ctx, mailer, "helm"); err != nil {
			return Past{}, fmt.Errorf("rolling out mailer in %s: %w", member.Name, err)
		}
		logs = append(logs, p.logs...)
	}
	if err := configureCheckout(ctx, fleet.Member("m3"), "log-level", "debug", "kubectl-edit"); err != nil {
		return Past{}, err
	}

	wellAt := time.Now().Truncate(time.Second).Add(time.Second)
	time.Sleep(time.Until(wellAt))
	silent, err := breakCheckout(ctx, fleet.Member("m2"))
	if err != nil {
		return Past{}, fmt.Errorf("breaking checkout: %w", err)
	}
	logs = slices.DeleteFunc(logs, func(log *harness.Log) bool { return slices.Contains(silent, log) })

	if err := user.Kubectl(fleetv1alpha1.ScopeAll).Run(ctx, "label", "node", "eu-north-2@m3", "pool=batch").Err(); err != nil {
		return Past{}, err
	}
	return Past{WellAt: wellAt, Logs: logs}, awaitRecord(ctx, user, hasTheFault)
}

// sitesBeforeTheFault returns the sites with a checkout that is well and has settings, and with a further app in each.
func sitesBeforeTheFault(further app) []site {
	earlier := slices.Clone(sites[:])
	for i := range earlier {
		apps := append(slices.Clone(earlier[i].apps), further)
		a := &apps[slices.IndexFunc(apps, func(a app) bool { return a.name == checkout })]
		a.fault, a.broken, a.settings = healthy, 0, map[string]string{"database": primaryAddress, "log-level": "info"}
		earlier[i].apps = apps
	}
	return earlier
}

func configureCheckout(ctx context.Context, member *harness.Member, key, value, manager string) error {
	_, err := member.Client.CoreV1().ConfigMaps(metav1.NamespaceDefault).Patch(ctx, checkout, types.MergePatchType,
		fmt.Appendf(nil, `{"data":{%q:%q}}`, key, value), metav1.PatchOptions{FieldManager: manager})
	return err
}

// breakCheckout points checkout at a database that takes no writes. It returns the logs of the pods that now crash.
func breakCheckout(ctx context.Context, member *harness.Member) ([]*harness.Log, error) {
	if err := configureCheckout(ctx, member, "database", replicaAddress, "argocd-controller"); err != nil {
		return nil, err
	}
	p := &populator{Member: member}
	return p.crash(ctx, metav1.NamespaceDefault, checkout, "connecting to "+replicaAddress, "fatal: cannot execute INSERT in a read-only transaction")
}

// awaitRecord waits until the fleet's recent changes pass a check.
func awaitRecord(ctx context.Context, user *harness.User, check func(searchv1alpha1.QueryStatus) error) error {
	config := user.HostConfig()
	config.WarningHandler = rest.NoWarnings{} // which would say that the record is younger than an hour
	client, err := versioned.NewForConfig(config)
	if err != nil {
		return err
	}
	query := &searchv1alpha1.Query{Spec: searchv1alpha1.QuerySpec{Changes: &searchv1alpha1.ChangesSpec{}}}
	return harness.Wait(ctx, harness.Timeout, func(ctx context.Context) error {
		answer, err := client.SearchV1alpha1().Queries().Create(ctx, query, metav1.CreateOptions{})
		if err != nil {
			return err
		}
		return check(answer.Status)
	})
}

func isRecording(status searchv1alpha1.QueryStatus) error {
	history := status.History
	if history == nil || history.RecordedSince == nil || slices.ContainsFunc(history.Gaps, func(gap searchv1alpha1.Gap) bool { return gap.Until == nil }) {
		return fmt.Errorf("the server does not record every member: %+v", history)
	}
	return nil
}

func hasTheFault(status searchv1alpha1.QueryStatus) error {
	if !slices.ContainsFunc(status.Changes, func(c searchv1alpha1.Change) bool { return c.Name == checkout && c.Health != "" && !c.Reconstructed }) {
		return errors.New("the server has not recorded that checkout is down")
	}
	return nil
}
