package sample

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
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

// Story is what Play leaves.
type Story struct {
	// Admin may do anything in every cluster.
	Admin *harness.User
	// WellAt is a whole second at which checkout was still well.
	WellAt time.Time
}

// Options describes the fleet that Play needs.
func Options() harness.Options {
	return harness.Options{Members: Members, NoJoin: true, NoServer: true}
}

// Play starts a server that records, and runs the workload with real controllers. checkout starts well, and then some
// changes are made, of which one breaks it in m2. They are real writes, at the real time, and checkout recovers when that
// one is undone. Play returns once the server has recorded the fault.
func Play(ctx context.Context, fleet *harness.Fleet) (Story, error) {
	mailer := app{namespace: "default", name: "mailer", version: "3.1.0", replicas: 1, isWorker: true}
	admin, err := begin(ctx, fleet, sitesBeforeTheFault(mailer))
	if err != nil {
		return Story{}, err
	}

	mailer.version = "3.1.1"
	if err := rollOut(ctx, fleet, mailer, "helm"); err != nil {
		return Story{}, fmt.Errorf("rolling out mailer: %w", err)
	}
	if err := configureCheckout(ctx, fleet.Member("m3"), "log-level", "debug", "kubectl-edit"); err != nil {
		return Story{}, err
	}

	wellAt := time.Now().Truncate(time.Second).Add(time.Second)
	time.Sleep(time.Until(wellAt))
	if err := breakCheckout(ctx, fleet.Member("m2")); err != nil {
		return Story{}, fmt.Errorf("breaking checkout: %w", err)
	}

	if err := admin.Kubectl(fleetv1alpha1.ScopeAll).Run(ctx, "label", "node", "eu-north-2@m3", "pool=batch").Err(); err != nil {
		return Story{}, err
	}
	return Story{Admin: admin, WellAt: wellAt}, awaitRecord(ctx, admin, hasTheFault)
}

// begin returns an administrator once the sites run and the server records them. The members join only when their pods
// have settled, so that the record does not open with every pod's start.
func begin(ctx context.Context, fleet *harness.Fleet, sites []site) (*harness.User, error) {
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() error {
		return fleet.Server.Start(groupCtx, "--history-dir="+filepath.Join(fleet.Dir, "history"))
	})
	for i, member := range fleet.Members {
		group.Go(func() error {
			if err := runSite(groupCtx, member, sites[i]); err != nil {
				return fmt.Errorf("populating %s: %w", member.Name, err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	admin, err := fleet.Admin(ctx, "admin")
	if err != nil {
		return nil, err
	}
	if err := join(ctx, fleet); err != nil {
		return nil, err
	}
	return admin, awaitRecord(ctx, admin, isRecording)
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

// rollOut has a deployer give an app its version in every member, and waits until the pods are replaced.
func rollOut(ctx context.Context, fleet *harness.Fleet, app app, deployer string) error {
	image := fmt.Appendf(nil, `{"spec":{"template":{"spec":{"containers":[{"name":%q,"image":%q}]}}}}`, harness.Container, app.image())
	for _, member := range fleet.Members {
		deployments := member.Client.AppsV1().Deployments(app.namespace)
		if _, err := deployments.Patch(ctx, app.name, types.StrategicMergePatchType, image, metav1.PatchOptions{FieldManager: deployer}); err != nil {
			return err
		}
		if err := awaitSettled(ctx, member, app); err != nil {
			return err
		}
	}
	return nil
}

// breakCheckout points checkout at a database that takes no writes, and waits until none of its pods is ready.
func breakCheckout(ctx context.Context, member *harness.Member) error {
	if err := configureCheckout(ctx, member, "database", replicaAddress, "argocd-controller"); err != nil {
		return err
	}
	return harness.Wait(ctx, harness.Timeout, func(ctx context.Context) error {
		deployment, err := member.Client.AppsV1().Deployments(metav1.NamespaceDefault).Get(ctx, checkout, metav1.GetOptions{})
		if err == nil && deployment.Status.ReadyReplicas > 0 {
			return errors.New("checkout still has ready pods")
		}
		return err
	})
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
