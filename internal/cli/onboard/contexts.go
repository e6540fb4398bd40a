package onboard

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"fleetlens.io/fleetlens/internal/cli/doctor"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
	"fleetlens.io/fleetlens/pkg/generated/clientset/versioned"
)

// UsableScopes returns the scopes, and the members' own, that the host lets the caller use. The widest is first.
func UsableScopes(ctx context.Context, host *rest.Config) ([]string, error) {
	fleet, err := versioned.NewForConfig(host)
	if err != nil {
		return nil, err
	}
	kube, err := kubernetes.NewForConfig(host)
	if err != nil {
		return nil, err
	}
	members, err := fleet.SearchV1alpha1().Members().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("listing the fleet's members: %w", err)
	}
	names := []string{fleetv1alpha1.ScopeAll, fleetv1alpha1.ScopeQualified, fleetv1alpha1.ScopeView}
	for _, m := range members.Items {
		names = append(append(names, m.Status.Scopes...), m.Name)
	}
	var usable []string
	for i, name := range names {
		if slices.Contains(names[:i], name) {
			continue
		}
		if allowed, err := doctor.MayUseScope(ctx, kube, name); err != nil {
			return nil, err
		} else if allowed {
			usable = append(usable, name)
		}
	}
	if len(usable) == 0 {
		return nil, fmt.Errorf("the host, %s, lets you use no scope: ask an administrator for a fleetlens grant", host.Host)
	}
	return usable, nil
}

// AddContexts adds a context for each scope to a kubeconfig, with the connection, user and namespace of the
// context from. It replaces those of an earlier run, and no others.
func AddContexts(config *clientcmdapi.Config, from *clientcmdapi.Context, hostURL, prefix string, scopes []string) error {
	host := config.Clusters[from.Cluster]
	if host == nil {
		return fmt.Errorf("the kubeconfig has no cluster %q", from.Cluster)
	}
	for _, scope := range scopes {
		name, cluster, added := prefix+scope, host.DeepCopy(), from.DeepCopy()
		cluster.Server, added.Cluster = strings.TrimSuffix(hostURL, "/")+searchv1alpha1.ScopePath(scope), name
		oldCluster, oldContext := config.Clusters[name], config.Contexts[name]
		if oldCluster != nil && oldCluster.Server != cluster.Server || oldContext != nil && oldContext.Cluster != name {
			return fmt.Errorf("the kubeconfig already has a context or cluster %q that is not this fleet's: choose another --prefix", name)
		}
		if oldContext != nil {
			added.Namespace, added.LocationOfOrigin = oldContext.Namespace, oldContext.LocationOfOrigin
		}
		if oldCluster != nil {
			cluster.LocationOfOrigin = oldCluster.LocationOfOrigin
		}
		config.Clusters[name], config.Contexts[name] = cluster, added
	}
	return nil
}

// RemoveContexts takes out the contexts that an earlier AddContexts made for from's user, and whose scopes are not among
// some. It returns their names.
func RemoveContexts(config *clientcmdapi.Config, from *clientcmdapi.Context, hostURL, prefix string, scopes []string) (removed []string) {
	for _, name := range slices.Sorted(maps.Keys(config.Contexts)) {
		scope, isOwn := strings.CutPrefix(name, prefix)
		context, cluster := config.Contexts[name], config.Clusters[name]
		if !isOwn || slices.Contains(scopes, scope) || context.Cluster != name || context.AuthInfo != from.AuthInfo ||
			cluster == nil || cluster.Server != strings.TrimSuffix(hostURL, "/")+searchv1alpha1.ScopePath(scope) {
			continue
		}
		delete(config.Contexts, name)
		if !slices.ContainsFunc(slices.Collect(maps.Values(config.Contexts)), func(other *clientcmdapi.Context) bool { return other.Cluster == name }) {
			delete(config.Clusters, name)
		}
		// No other takes its place, since the next command was meant for the cluster that has gone.
		if removed = append(removed, name); config.CurrentContext == name {
			config.CurrentContext = ""
		}
	}
	return removed
}

// rootContext is the host's context in a kubeconfig from Standalone, as in that of fleetlens local.
const rootContext = "fleetlens"

// Standalone returns a kubeconfig with nothing but the host and the scopes, of which the first is current.
func Standalone(config *clientcmdapi.Config, from *clientcmdapi.Context, hostURL, prefix string, scopes []string) (*clientcmdapi.Config, error) {
	host := config.Clusters[from.Cluster].DeepCopy()
	if host == nil {
		return nil, fmt.Errorf("the kubeconfig has no cluster %q", from.Cluster)
	}
	own, root := clientcmdapi.NewConfig(), from.DeepCopy()
	host.Server, root.Cluster = hostURL, rootContext
	own.Clusters[rootContext], own.Contexts[rootContext] = host, root
	if user := config.AuthInfos[from.AuthInfo]; user != nil {
		own.AuthInfos[from.AuthInfo] = user
	}
	own.CurrentContext = prefix + scopes[0]
	return own, AddContexts(own, root, hostURL, prefix, scopes)
}
