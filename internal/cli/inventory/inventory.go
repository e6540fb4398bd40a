// Package inventory reads the lists of clusters that other tools keep, and works out what joining them takes. It
// changes nothing. An inventory in a cluster is written by others than the user, so nothing in it makes this package
// read a local file, or run a command that the user has not allowed.
package inventory

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"fleetlens.io/fleetlens/internal/cli/doctor"
)

// The kinds of inventory.
const (
	Kubeconfig     = "kubeconfig"
	ArgoCD         = "argocd"
	ClusterAPI     = "cluster-api"
	ClusterProfile = "clusterprofile"
	Karmada        = "karmada"
)

// Kinds returns them all.
func Kinds() []string { return []string{Kubeconfig, ArgoCD, ClusterAPI, ClusterProfile, Karmada} }

// Options say which inventory to read, and what it may ask for.
type Options struct {
	Kind string
	// Source names the inventory. By default it is known by its cluster, or a kubeconfig by its user and machine.
	Source string
	// Path is the file of the kind Kubeconfig. Without it, kubectl's rules find the files.
	Path string
	// Cluster holds an inventory of any other kind. Without a Namespace, that is Argo CD's usual one, or else all.
	Cluster   *rest.Config
	Namespace string
	Consent   Consent
	// ProviderFile has the credential plugins for ClusterProfiles.
	ProviderFile string
}

// Inventory is a list of clusters, read to its end.
type Inventory struct {
	// Source is the same each time that this inventory is read, and differs for any other.
	Source  string
	Entries []*Entry
	// covers reports whether all of a place's entries are in Entries.
	covers func(place string) bool
}

// Entry is one cluster of an inventory.
type Entry struct {
	// Key is unique in the inventory. Title is what the inventory calls the cluster.
	Key, Title string
	// Place is the namespace or the file that has the entry.
	Place string
	// Server is the cluster's URL, if that is known without its credentials.
	Server string
	Labels map[string]string
	// given is the member's name, if the user has chosen one.
	given string
	// skip says why there is nothing to join, at least for now.
	skip string
	// isPending is set with skip if the entry has yet to say which cluster it is, as one does that has just been moved.
	isPending bool
	// isImplied is set if no object stands for it, so that it is there even when all the others are lost.
	isImplied bool
	// connect fetches the credentials. It is called only for the entries that are picked.
	connect func(context.Context) (*Access, error)
}

// Access is an inventory's way to a cluster.
type Access struct {
	Config *rest.Config
	// ServerProxy is the inventory's proxy, if the server can be given it: it needs no credential.
	ServerProxy string
	// needsAuthority is set if the credentials must not go to a server that only a public authority vouches for.
	needsAuthority bool
}

// Read lists an inventory. It contacts none of the clusters in it.
func Read(ctx context.Context, o Options) (*Inventory, error) {
	if o.Kind == Kubeconfig {
		return readKubeconfig(o)
	}
	o.Cluster = rest.CopyConfig(o.Cluster)
	o.Cluster.WarningHandler = rest.NoWarnings{} // which version of an API is read is not the user's choice
	kube, err := kubernetes.NewForConfig(o.Cluster)
	if err != nil {
		return nil, err
	}
	client, err := dynamic.NewForConfig(o.Cluster)
	if err != nil {
		return nil, err
	}
	h := &hub{Options: o, kube: kube, dynamic: client}
	var entries []*Entry
	switch o.Kind {
	case ArgoCD:
		h.Namespace = cmp.Or(h.Namespace, argoNamespace)
		entries, err = h.argoCD(ctx)
	case ClusterAPI:
		entries, err = h.clusterAPI(ctx)
	case ClusterProfile:
		entries, err = h.clusterProfiles(ctx)
	case Karmada:
		entries, err = h.karmada(ctx)
	default:
		return nil, fmt.Errorf("there is no inventory of the kind %q", o.Kind)
	}
	if err == nil && o.Source == "" {
		o.Source, err = h.identify(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the inventory at %s: %w", o.Cluster.Host, err)
	}
	if len(entries) == 0 {
		where := o.Cluster.Host
		if h.Namespace != "" {
			where += ", in the namespace " + h.Namespace
		}
		return nil, fmt.Errorf("%s has no clusters at %s: check --from-context and --from-namespace", o.Kind, where)
	}
	// An inventory without an object is more often being restored, or installed again, than the end of a fleet.
	hasObjects := slices.ContainsFunc(entries, func(e *Entry) bool { return !e.isImplied })
	covers := func(namespace string) bool { return hasObjects && (h.Namespace == "" || h.Namespace == namespace) }
	return &Inventory{Source: o.Kind + "/" + o.Source, Entries: entries, covers: covers}, nil
}

// hub is a cluster that holds an inventory.
type hub struct {
	Options
	kube    kubernetes.Interface
	dynamic dynamic.Interface
}

func (h *hub) identify(ctx context.Context) (string, error) {
	if id, err := doctor.Identify(ctx, h.kube); !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err) {
		return id, err
	}
	// An address alone may be a forwarded port, which leads to another cluster tomorrow.
	config := rest.CopyConfig(h.Cluster)
	if err := rest.LoadTLSFiles(config); err != nil {
		return "", err
	}
	return fmt.Sprintf("%.16x", sha256.Sum256(append([]byte(config.Host), config.CAData...))), nil
}

// list returns all objects of a resource, in the first of some versions that the hub serves.
func list[T any](ctx context.Context, h *hub, resource schema.GroupResource, versions ...string) ([]T, error) {
	for _, version := range versions {
		found, err := h.dynamic.Resource(resource.WithVersion(version)).Namespace(h.Namespace).List(ctx, metav1.ListOptions{})
		if apierrors.IsNotFound(err) {
			continue
		} else if err != nil {
			return nil, err
		}
		objects := make([]T, len(found.Items))
		for i, item := range found.Items {
			if err := runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, &objects[i]); err != nil {
				return nil, fmt.Errorf("%s %s: %w", resource, item.GetName(), err)
			}
		}
		return objects, nil
	}
	return nil, fmt.Errorf("it does not serve %s in %s: name the cluster that does with --from-context", resource, strings.Join(versions, " or "))
}

// newEntry returns the entry for an object of the hub.
func newEntry(object metav1.ObjectMeta, server string) *Entry {
	e := &Entry{
		Key: strings.TrimPrefix(object.Namespace+"/"+object.Name, "/"), Title: object.Name, Place: object.Namespace,
		Server: server, Labels: maps.Collect(maps.All(object.Labels)),
	}
	if object.DeletionTimestamp != nil {
		e.skip = "it is being deleted"
	}
	return e
}

// isBookkeeping reports whether a label is a tool's note to itself. On a Cluster, some would have that tool take it for
// its own, and delete it. Those of Fleetlens would change what the server does.
func isBookkeeping(key string) bool {
	domain, _, hasDomain := strings.Cut(key, "/")
	return key == "x-k8s.io/cluster-manager" || key == "multicluster.x-k8s.io/inventory-member-id" || hasDomain && slices.ContainsFunc([]string{
		"fleetlens.io", "argoproj.io", "cluster.x-k8s.io", "karmada.io", "feature.open-cluster-management.io", "app.kubernetes.io",
		"applyset.kubernetes.io", "helm.sh", "fluxcd.io", "k14s.io", "external-secrets.io", "velero.io", "objectset.rio.cattle.io",
	}, func(tool string) bool { return strings.HasSuffix("."+domain, "."+tool) })
}
