package harness

import (
	"context"
	"fmt"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	"fleetlens.io/fleetlens/pkg/generated/clientset/versioned"
)

// Host is the cluster that the server is registered with.
type Host struct {
	*Cluster
	// Fleetlens is an administrator's client for the CRDs and the aggregated group.
	Fleetlens versioned.Interface
	// Relay stands between the server and the host. Stopping it takes the host from the server, while callers
	// still reach both.
	Relay *Relay
	// Issuer is set if Options.TrustIssuer is.
	Issuer *Issuer

	serverConfig *rest.Config
}

func (f *Fleet) startHost(ctx context.Context) (*Host, error) {
	cluster, err := f.newCluster("host", DefaultKubernetes)
	if err != nil {
		return nil, err
	}
	h := &Host{Cluster: cluster, Fleetlens: versioned.NewForConfigOrDie(cluster.Config)}
	if h.Relay, err = f.newRelay(address(h.port)); err != nil {
		return nil, err
	}
	if f.options.TrustIssuer {
		if err := h.trustIssuer(); err != nil {
			return nil, err
		}
	}
	for _, step := range []func(context.Context) error{h.enableAggregator, h.boot, h.installCRDs, h.createServerAccount} {
		if err := step(ctx); err != nil {
			return nil, err
		}
	}
	return h, nil
}

func (h *Host) enableAggregator(context.Context) error {
	const name = "front-proxy"
	ca := NewAuthority(name)
	client := ca.Client(name)
	h.flags = append(h.flags,
		"--requestheader-allowed-names="+name,
		"--requestheader-username-headers=X-Remote-User",
		"--requestheader-group-headers=X-Remote-Group",
		"--requestheader-extra-headers-prefix=X-Remote-Extra-",
	)
	return h.addFileFlags(map[string][]byte{
		"requestheader-client-ca-file": ca.Bundle,
		"proxy-client-cert-file":       client.Cert,
		"proxy-client-key-file":        client.Key,
	})
}

func (h *Host) installCRDs(ctx context.Context) error {
	if err := h.Kubectl().Run(ctx, "create", "--validate=false", "-f", h.fleet.repo.path("artifacts/crds")).Err(); err != nil {
		return err
	}
	return h.WaitForCRDs(ctx)
}

// relayRule lets a follower or an index worker reach the members that have agents.
var relayRule = Rule("get", "search."+fleetv1alpha1.GroupName, "relays/proxy")

// createServerAccount gives the server the least that it needs, so that every test shows that it needs no more.
func (h *Host) createServerAccount(ctx context.Context) error {
	const name = "fleetlens"
	account, err := h.createAccount(ctx, name,
		Rule("get,list,watch", fleetv1alpha1.GroupName, "clusters,resourceregistries,scopes"),
		Rule("update,patch", fleetv1alpha1.GroupName, "clusters/status,resourceregistries/status,scopes/status"),
		relayRule,
	)
	if err != nil {
		return err
	}
	if _, err := h.Grant(ctx, account, Namespace, Rule("get,list,watch", "", "secrets")); err != nil {
		return err
	}
	if _, err := h.GrantRole(ctx, account, "", "system:auth-delegator"); err != nil {
		return err
	}
	reader, err := h.Client.RbacV1().Roles(metav1.NamespaceSystem).Get(ctx, "extension-apiserver-authentication-reader", metav1.GetOptions{})
	if err != nil {
		return err
	}
	if _, err := h.bind(ctx, account, reader.Namespace, rbacv1.RoleRef{Kind: "Role", Name: reader.Name}, reader.Rules); err != nil {
		return err
	}
	token, err := h.token(ctx, name, nil)
	h.serverConfig = &rest.Config{Host: h.Relay.URL(), BearerToken: token, TLSClientConfig: rest.TLSClientConfig{CAData: h.CA.Bundle}}
	return err
}

// Kill ends the host's kube-apiserver at once.
func (h *Host) Kill() {
	h.kill()
}

// Start runs the host's kube-apiserver again after Kill.
func (h *Host) Start(ctx context.Context) error {
	return h.start(ctx)
}

// CreateRegistry makes a ResourceRegistry for every member.
func (h *Host) CreateRegistry(ctx context.Context, name string, selectors ...fleetv1alpha1.ResourceSelector) error {
	_, err := h.Fleetlens.FleetV1alpha1().ResourceRegistries().Create(ctx, &fleetv1alpha1.ResourceRegistry{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       fleetv1alpha1.ResourceRegistrySpec{ResourceSelectors: selectors},
	}, metav1.CreateOptions{})
	return err
}

// Kinds selects kinds of one group and version, in every namespace.
func Kinds(apiVersion string, kinds ...string) []fleetv1alpha1.ResourceSelector {
	var selectors []fleetv1alpha1.ResourceSelector
	for _, kind := range kinds {
		selectors = append(selectors, fleetv1alpha1.ResourceSelector{APIVersion: apiVersion, Kind: kind})
	}
	return selectors
}

// WaitSynced waits until the named Clusters, or else those of Members, say that they are Ready and Synced.
func (f *Fleet) WaitSynced(ctx context.Context, names ...string) error {
	if len(names) == 0 {
		for _, m := range f.Members {
			names = append(names, m.Name)
		}
	}
	return Wait(ctx, Timeout, func(ctx context.Context) error {
		for _, name := range names {
			cluster, err := f.Host.Fleetlens.FleetV1alpha1().Clusters().Get(ctx, name, metav1.GetOptions{})
			if err != nil {
				return err
			}
			conditions := cluster.Status.Conditions
			if !meta.IsStatusConditionTrue(conditions, fleetv1alpha1.ConditionReady) || !meta.IsStatusConditionTrue(conditions, fleetv1alpha1.ConditionSynced) {
				return fmt.Errorf("%s is not Ready and Synced: %+v", name, conditions)
			}
		}
		return nil
	})
}

// WaitRegistry waits until a ResourceRegistry's status covers every selector, with no member pending.
func (f *Fleet) WaitRegistry(ctx context.Context, name string) error {
	return Wait(ctx, Timeout, func(ctx context.Context) error {
		registry, err := f.Host.Fleetlens.FleetV1alpha1().ResourceRegistries().Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		selectors := registry.Status.Selectors
		pending := slices.ContainsFunc(selectors, func(s fleetv1alpha1.SelectorStatus) bool { return len(s.Pending) > 0 })
		if pending || len(selectors) != len(registry.Spec.ResourceSelectors) {
			return fmt.Errorf("registry %s has not synced: %+v", name, registry.Status)
		}
		return nil
	})
}
