package inventory

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"fleetlens.io/fleetlens/internal/cli/doctor"
)

// Finding is what a cluster has said of itself.
type Finding struct {
	*Access
	// ID is the UID of its kube-system.
	ID string
	// IsAdmin is set if the entry's credentials may bind roles.
	IsAdmin bool
	// Err is set in place of the others.
	Err error
}

// Probe fetches an entry's credentials and asks its cluster who it is. caFile is for an entry that has no authority.
func (e *Entry) Probe(ctx context.Context, caFile string, patience time.Duration) Finding {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("it has not answered in %s (--timeout)", patience))
	defer cancel()
	found := make(chan Finding, 1) // a credential plugin does not end with ctx
	go func() {
		finding, err := e.probe(ctx, caFile)
		if err != nil {
			finding = Finding{Err: err}
		}
		found <- finding
	}()
	select {
	case finding := <-found:
		return finding
	case <-ctx.Done():
		return Finding{Err: context.Cause(ctx)}
	}
}

func (e *Entry) probe(ctx context.Context, caFile string) (f Finding, err error) {
	if f.Access, err = e.connect(ctx); err != nil {
		return f, err
	}
	if err := verify(f.Config, caFile); err != nil {
		return f, err
	} else if f.needsAuthority && len(f.Config.CAData) == 0 {
		return f, errors.New("its Secret has no caBundle: pass the cluster's authority with --member-ca-file")
	}
	f.Config.QPS, f.Config.Burst = 50, 300
	kube, err := kubernetes.NewForConfig(f.Config)
	if err != nil {
		return f, err
	}
	if f.ID, err = doctor.Identify(ctx, kube); err != nil {
		return f, err
	}
	review, err := kube.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
		Spec: authorizationv1.SelfSubjectAccessReviewSpec{
			ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "create", Group: rbacv1.GroupName, Resource: "clusterrolebindings"},
		},
	}, metav1.CreateOptions{})
	f.IsAdmin = err == nil && review.Status.Allowed // it only ranks the entries of one cluster
	return f, nil
}

// verify sees to it that an administrator's credentials go only to a server that has proved who it is.
func verify(config *rest.Config, caFile string) (err error) {
	if err := checkServer(config.Host); err != nil {
		return err
	}
	hasAuthority := len(config.CAData) > 0 || config.CAFile != ""
	switch {
	case !hasAuthority && caFile != "":
		config.CAData, err = os.ReadFile(caFile)
	case !hasAuthority && config.Insecure:
		return errors.New("it is set not to verify the cluster's certificate: pass the cluster's authority with --member-ca-file")
	}
	config.Insecure = false
	return err
}
