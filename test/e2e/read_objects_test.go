package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	"fleetlens.io/fleetlens/pkg/generated/clientset/versioned"
	"fleetlens.io/fleetlens/test/harness"
)

// Kind is a kind of object, in one namespace or in none. Its methods take names of the form name@member. They
// change members directly, and what they create is deleted when the test ends.
type Kind struct {
	APIVersion, Kind, Resource, Namespace string
}

// PodKind is the pods of a namespace.
func PodKind(namespace string) Kind { return Kind{"v1", "Pod", "pods", namespace} }

// SpareKind is a built-in kind that the suite's own registry does not select.
func SpareKind(namespace string) Kind {
	return Kind{"v1", "LimitRange", "limitranges", namespace}
}

// GVR returns the kind's group, version and resource.
func (k Kind) GVR() schema.GroupVersionResource {
	return schema.FromAPIVersionAndKind(k.APIVersion, k.Kind).GroupVersion().WithResource(k.Resource)
}

// URL returns the URL of the kind's objects in the scope all.
func (k Kind) URL() URL {
	path := "/apis/" + k.APIVersion
	if k.GVR().Group == "" {
		path = "/api/v1"
	}
	if k.Namespace != "" {
		path += "/namespaces/" + k.Namespace
	}
	return ScopeURL("all", path+"/"+k.Resource)
}

// Selector returns what selects the kind in a registry.
func (k Kind) Selector() fleetv1alpha1.ResourceSelector {
	return fleetv1alpha1.ResourceSelector{APIVersion: k.APIVersion, Kind: k.Kind, Namespace: k.Namespace}
}

func splitName(qualified string) (string, *harness.Member) {
	at := strings.LastIndexByte(qualified, '@')
	return qualified[:at], fleet.Member(qualified[at+1:])
}

// Put applies an object, given its fields as YAML.
func (k Kind) Put(t *testing.T, qualified, fields string) {
	t.Helper()
	name, m := splitName(qualified)
	object := &unstructured.Unstructured{}
	harness.Must(t, yaml.Unmarshal([]byte("{"+fields+"}"), &object.Object))
	object.SetAPIVersion(k.APIVersion)
	object.SetKind(k.Kind)
	object.SetName(name)
	_, err := m.Dynamic.Resource(k.GVR()).Namespace(k.Namespace).Apply(t.Context(), name, object, metav1.ApplyOptions{FieldManager: "test", Force: true})
	harness.Must(t, err)
	t.Cleanup(func() {
		if err := k.TryRemove(context.Background(), qualified); !apierrors.IsNotFound(err) {
			harness.Must(t, err)
		}
	})
}

// Containers is the least that a pod's spec needs, as YAML.
const Containers = `containers: [{name: app, image: "registry.example/app:1"}]`

// Add makes objects with the least that the kind needs.
func (k Kind) Add(t *testing.T, names ...string) {
	t.Helper()
	for _, name := range names {
		if k.Kind == "Pod" {
			k.Put(t, name, "spec: {"+Containers+"}")
		} else {
			k.Put(t, name, "")
		}
	}
}

// TryPatch sends a merge patch.
func (k Kind) TryPatch(ctx context.Context, qualified, patch string, subresources ...string) error {
	name, m := splitName(qualified)
	_, err := m.Dynamic.Resource(k.GVR()).Namespace(k.Namespace).Patch(ctx, name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, subresources...)
	return err
}

// Label sets a label.
func (k Kind) Label(t *testing.T, qualified, key, value string) {
	t.Helper()
	harness.Must(t, k.TryPatch(t.Context(), qualified, fmt.Sprintf(`{"metadata":{"labels":{%q:%q}}}`, key, value)))
}

// TryRemove deletes an object without a grace period.
func (k Kind) TryRemove(ctx context.Context, qualified string) error {
	name, m := splitName(qualified)
	return m.Dynamic.Resource(k.GVR()).Namespace(k.Namespace).Delete(ctx, name,
		metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), PropagationPolicy: new(metav1.DeletePropagationBackground)})
}

// Remove is TryRemove, but ends the test if that fails.
func (k Kind) Remove(t *testing.T, qualified string) {
	t.Helper()
	harness.Must(t, k.TryRemove(t.Context(), qualified))
}

// WidgetKind is a custom kind in a group of the test's own.
func WidgetKind(t *testing.T, namespace string) Kind {
	return Kind{harness.UniqueName(t) + ".example.com/v1", "Widget", "widgets", namespace}
}

// InVersion returns the kind in another version of its group.
func (k Kind) InVersion(version string) Kind {
	k.APIVersion = k.GVR().Group + "/" + version
	return k
}

// CRDKind is the kind of CustomResourceDefinitions.
var CRDKind = Kind{"apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", ""}

// CRDVersion is an element of a CRD's versions, with further fields as YAML. Its schema is its own,
// since kube-apiserver refuses selectableFields that differ between versions with equal schemas.
func CRDVersion(name string, storage bool, more string) string {
	return fmt.Sprintf(`{name: %s, served: true, storage: %t, schema: {openAPIV3Schema: {description: %[1]s, type: object, properties: {spec: {type: object, properties: {
		color: {type: string, description: What it is painted.}, size: {type: integer}, polished: {type: string, format: date-time}}}}}}, %[3]s}`, name, storage, more)
}

// Define makes or changes the kind's CRD in a member, given the YAML of its versions and of further fields of its spec.
func (k Kind) Define(t *testing.T, member, versions, more string) {
	t.Helper()
	CRDKind.Put(t, k.CRD(member), fmt.Sprintf(`spec: {group: %s, scope: Namespaced, names: {kind: %s, plural: %s}, versions: [%s], %s}`,
		k.GVR().Group, k.Kind, k.Resource, versions, more))
	// An empty list needs no conversion.
	empty := k
	empty.Namespace = "empty"
	empty.URL().On(fleet.Member(member).Config).Await(t)
}

// CRD returns the name of the kind's CRD in a member, as name@member.
func (k Kind) CRD(member string) string { return k.GVR().GroupResource().String() + "@" + member }

// Register makes a registry for every member, waits until it is in force, and returns its name.
func Register(t *testing.T, selectors ...fleetv1alpha1.ResourceSelector) string {
	t.Helper()
	name := harness.UniqueName(t)
	harness.Must(t, fleet.Host.CreateRegistry(t.Context(), name, selectors...))
	t.Cleanup(func() { Unregister(t, name) })
	harness.Must(t, fleet.WaitRegistry(t.Context(), name))
	return name
}

// Unregister deletes a registry, unless it is gone.
func Unregister(t *testing.T, name string) {
	t.Helper()
	err := fleet.Host.Fleetlens.FleetV1alpha1().ResourceRegistries().Delete(context.Background(), name, metav1.DeleteOptions{})
	if !apierrors.IsNotFound(err) {
		harness.Must(t, err)
	}
}

// Configure makes a registry or a Scope, given its spec as YAML.
func Configure(t *testing.T, kind, name, spec string) {
	t.Helper()
	object := &unstructured.Unstructured{}
	harness.Must(t, yaml.Unmarshal(fmt.Appendf(nil, "{apiVersion: fleetlens.io/v1alpha1, kind: %s, metadata: {name: %s}, spec: {%s}}", kind, name, spec), object))
	resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
	_, err := fleet.Host.Dynamic.Resource(resource).Create(t.Context(), object, metav1.CreateOptions{})
	harness.Must(t, err)
	t.Cleanup(func() {
		harness.Must(t, fleet.Host.Dynamic.Resource(resource).Delete(context.Background(), name, metav1.DeleteOptions{}))
	})
}

// AwaitHost waits until the value at a gjson path, in a custom resource of the host, contains some text.
func AwaitHost(t *testing.T, resource, name, path, text string) {
	t.Helper()
	object := URL{Config: fleet.Host.Config, Path: "/apis/fleetlens.io/v1alpha1/" + resource + "/" + name}
	harness.Eventually(t, func(ctx context.Context) error {
		reply, err := object.Try(ctx)
		if err == nil && !strings.Contains(reply.Get(path).String(), text) {
			err = fmt.Errorf("want %q in %s of %s %s, got %q in %s", text, path, resource, name, reply.Get(path), reply.Get("status"))
		}
		return err
	})
}

// AwaitStreams waits until the kind is cached from a member by streams of exactly these namespaces. "" is all.
func (k Kind) AwaitStreams(t *testing.T, member string, want ...string) {
	t.Helper()
	// Namespaces are named only to someone who may list in them.
	members := versioned.NewForConfigOrDie(admin.HostConfig()).SearchV1alpha1().Members()
	harness.Eventually(t, func(ctx context.Context) error {
		m, err := members.Get(ctx, member, metav1.GetOptions{})
		if err != nil {
			return err
		}
		var got []string
		for _, cached := range m.Status.Resources {
			if cached.APIVersion == k.APIVersion && cached.Resource == k.Resource {
				if got = append(got, cached.Namespace); !cached.Synced {
					return fmt.Errorf("%s has not synced %+v", member, cached)
				}
			}
		}
		if !slices.Equal(got, want) {
			return fmt.Errorf("want %s of %s cached in %q, got %q", k.Resource, member, want, got)
		}
		return nil
	})
}

// readLeave takes a member out of the fleet until it joins again, or the test ends.
func readLeave(t *testing.T, name string) {
	t.Helper()
	fleet.Member(name).RecoverAfter(t)
	harness.Must(t, fleet.Member(name).Leave(t.Context()))
}

// readAlias returns a name under which a test may join any member a second time.
func readAlias(t *testing.T) string {
	alias := harness.UniqueName(t)
	t.Cleanup(func() {
		harness.Must(t, fleet.Host.RemoveCluster(context.Background(), alias))
		ScopeURL(alias, "/version").AwaitStatus(t, 404, "neither a scope nor a member")
	})
	return alias
}

// Equal fails the test unless two values print the same.
func Equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if got, want := fmt.Sprint(got), fmt.Sprint(want); got != want {
		t.Errorf("%s: want %s, got %s", what, want, got)
	}
}

// Contains fails the test unless a text has each part.
func Contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in %.2000q", part, text)
		}
	}
}
