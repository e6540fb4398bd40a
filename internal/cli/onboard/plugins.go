package onboard

import (
	"context"
	"fmt"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"fleetlens.io/fleetlens/internal/addon/podplugin"
)

var registrationKind = registrationv1.SchemeGroupVersion.WithKind("MutatingWebhookConfiguration")

// PodPlugins is what a member needs for its pods to use the plugins.
type PodPlugins struct {
	Name string
	Host *Target
	// Namespace is the server's, on the host.
	Namespace string
	// Member is nil for objects that are only printed.
	Member *Target
}

func (p PodPlugins) meta() metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: "fleetlens-" + p.Name + "-plugins", Labels: map[string]string{joinedLabel: p.Name}}
}

func (p PodPlugins) rights() Plan {
	return p.Member.allow(p.meta(), rbacv1.Subject{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: podplugin.User}, podplugin.Rules())
}

func (p PodPlugins) registration(webhooks ...registrationv1.MutatingWebhook) Step {
	return p.Member.step(&registrationv1.MutatingWebhookConfiguration{TypeMeta: typeMeta(registrationKind), ObjectMeta: p.meta(), Webhooks: webhooks})
}

// registrationFor returns the registration, token included, of the Cluster with a UID.
func (p PodPlugins) registrationFor(ctx context.Context, uid types.UID) (Step, error) {
	webhook, err := podplugin.Registration(ctx, p.Host.kube.CoreV1(), p.Namespace, p.Name, uid)
	if err != nil {
		return Step{}, err
	}
	return p.registration(*webhook), nil
}

func (p PodPlugins) cluster(ctx context.Context) (*unstructured.Unstructured, error) {
	cluster, err := p.Host.resource(clusterKind, "").Get(ctx, p.Name, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("looking for the member %s on the host, %s: %w", p.Name, p.Host.config.Host, err)
	}
	return cluster, nil
}

// Objects returns the member's registration, after the plugins' rights if those are asked for. With rotate, it
// first gives the member a new token.
func (p PodPlugins) Objects(ctx context.Context, rights, rotate bool) (Plan, error) {
	p.Member = UnreachedMember(p.Name)
	cluster, err := p.cluster(ctx)
	if err != nil {
		return nil, err
	}
	registration, err := p.registrationFor(ctx, cluster.GetUID())
	if err == nil && rotate {
		if err = podplugin.RotateToken(ctx, p.Host.kube.CoreV1().Secrets(p.Namespace), p.Name); err == nil {
			registration, err = p.registrationFor(ctx, cluster.GetUID())
		}
	}
	if err != nil {
		return nil, err
	}
	plan := Plan{registration}
	if rights {
		plan = append(p.rights(), registration)
	}
	// With these marks, unjoin would take a Cluster that was written by hand for one that it had removed.
	if cluster.GetLabels()[joinedLabel] != p.Name {
		for _, s := range plan {
			s.Object.SetLabels(nil)
			s.Object.SetAnnotations(nil)
		}
	}
	return plan, nil
}

func (j *Join) plugins() PodPlugins {
	return PodPlugins{Name: j.Name, Host: j.Host, Member: j.Member, Namespace: j.Namespace}
}

// check tries a registration, which is in no join's plan: it has a token, and that needs the Cluster to exist.
func (p PodPlugins) check(ctx context.Context) error {
	trial, err := p.registrationFor(ctx, "")
	if err != nil {
		return err
	}
	return Plan{trial}.Check(ctx)
}

// settle registers the webhook if it is wanted, and otherwise removes what an earlier join made for it.
func (p PodPlugins) settle(ctx context.Context, wanted bool, applied, deleted func(Step)) error {
	if !wanted {
		return append(Plan{p.registration()}, p.rights()...).own(ctx).Delete(ctx, false, deleted)
	}
	cluster, err := p.cluster(ctx)
	if err != nil {
		return err
	}
	registration, err := p.registrationFor(ctx, cluster.GetUID())
	if err != nil {
		return err
	}
	return Plan{registration}.Apply(ctx, applied)
}
