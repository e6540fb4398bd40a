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

// The helpers here change members and the host directly, and undo that when the test ends.

// readKind is a kind of object, in one namespace or in none. Its methods take names of the form name@member.
type readKind struct {
	apiVersion, kind, resource, namespace string
}

func readPodKind(namespace string) readKind { return readKind{"v1", "Pod", "pods", namespace} }

// readSpareKind is a built-in kind that the suite's own registry does not select.
func readSpareKind(namespace string) readKind {
	return readKind{"v1", "LimitRange", "limitranges", namespace}
}

func (k readKind) gvr() schema.GroupVersionResource {
	return schema.FromAPIVersionAndKind(k.apiVersion, k.kind).GroupVersion().WithResource(k.resource)
}

func (k readKind) url() readURL {
	path := "/apis/" + k.apiVersion
	if k.gvr().Group == "" {
		path = "/api/v1"
	}
	if k.namespace != "" {
		path += "/namespaces/" + k.namespace
	}
	return readPath("all", path+"/"+k.resource)
}

func (k readKind) selector() fleetv1alpha1.ResourceSelector {
	return fleetv1alpha1.ResourceSelector{APIVersion: k.apiVersion, Kind: k.kind, Namespace: k.namespace}
}

func readSplit(qualified string) (string, *harness.Member) {
	at := strings.LastIndexByte(qualified, '@')
	return qualified[:at], fleet.Member(qualified[at+1:])
}

// put applies an object, given its fields as YAML.
func (k readKind) put(t *testing.T, qualified, fields string) {
	t.Helper()
	name, m := readSplit(qualified)
	object := &unstructured.Unstructured{}
	harness.Must(t, yaml.Unmarshal([]byte("{"+fields+"}"), &object.Object))
	object.SetAPIVersion(k.apiVersion)
	object.SetKind(k.kind)
	object.SetName(name)
	_, err := m.Dynamic.Resource(k.gvr()).Namespace(k.namespace).Apply(t.Context(), name, object, metav1.ApplyOptions{FieldManager: "test", Force: true})
	harness.Must(t, err)
	t.Cleanup(func() {
		if err := k.tryRemove(context.Background(), qualified); !apierrors.IsNotFound(err) {
			harness.Must(t, err)
		}
	})
}

const readContainers = `containers: [{name: app, image: "registry.example/app:1"}]`

// add makes objects with the least that the kind needs.
func (k readKind) add(t *testing.T, names ...string) {
	t.Helper()
	for _, name := range names {
		if k.kind == "Pod" {
			k.put(t, name, "spec: {"+readContainers+"}")
		} else {
			k.put(t, name, "")
		}
	}
}

func (k readKind) tryPatch(ctx context.Context, qualified, patch string, subresources ...string) error {
	name, m := readSplit(qualified)
	_, err := m.Dynamic.Resource(k.gvr()).Namespace(k.namespace).Patch(ctx, name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, subresources...)
	return err
}

func (k readKind) label(t *testing.T, qualified, key, value string) {
	t.Helper()
	harness.Must(t, k.tryPatch(t.Context(), qualified, fmt.Sprintf(`{"metadata":{"labels":{%q:%q}}}`, key, value)))
}

func (k readKind) tryRemove(ctx context.Context, qualified string) error {
	name, m := readSplit(qualified)
	return m.Dynamic.Resource(k.gvr()).Namespace(k.namespace).Delete(ctx, name,
		metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), PropagationPolicy: new(metav1.DeletePropagationBackground)})
}

func (k readKind) remove(t *testing.T, qualified string) {
	t.Helper()
	harness.Must(t, k.tryRemove(t.Context(), qualified))
}

// readWidgets is a custom kind in a group of the test's own.
func readWidgets(t *testing.T, namespace string) readKind {
	return readKind{harness.UniqueName(t) + ".example.com/v1", "Widget", "widgets", namespace}
}

func (k readKind) inVersion(version string) readKind {
	k.apiVersion = k.gvr().Group + "/" + version
	return k
}

var readCRDs = readKind{"apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", ""}

// readCRDVersion is an element of a CRD's versions, with further fields as YAML. Its schema is its own,
// since kube-apiserver refuses selectableFields that differ between versions with equal schemas.
func readCRDVersion(name string, storage bool, more string) string {
	return fmt.Sprintf(`{name: %s, served: true, storage: %t, schema: {openAPIV3Schema: {description: %[1]s, type: object, properties: {spec: {type: object, properties: {
		color: {type: string, description: What it is painted.}, size: {type: integer}, polished: {type: string, format: date-time}}}}}}, %[3]s}`, name, storage, more)
}

// define makes or changes the kind's CRD in a member, given the YAML of its versions and of further fields of its spec.
func (k readKind) define(t *testing.T, member, versions, more string) {
	t.Helper()
	readCRDs.put(t, k.crd(member), fmt.Sprintf(`spec: {group: %s, scope: Namespaced, names: {kind: %s, plural: %s}, versions: [%s], %s}`,
		k.gvr().Group, k.kind, k.resource, versions, more))
	// An empty list needs no conversion.
	empty := k
	empty.namespace = "empty"
	empty.url().on(fleet.Member(member).Config).await(t)
}

func (k readKind) crd(member string) string { return k.gvr().GroupResource().String() + "@" + member }

// readRegister makes a registry for every member, waits until it is in force, and returns its name.
func readRegister(t *testing.T, selectors ...fleetv1alpha1.ResourceSelector) string {
	t.Helper()
	name := harness.UniqueName(t)
	harness.Must(t, fleet.Host.CreateRegistry(t.Context(), name, selectors...))
	t.Cleanup(func() { readUnregister(t, name) })
	harness.Must(t, fleet.WaitRegistry(t.Context(), name))
	return name
}

func readUnregister(t *testing.T, name string) {
	t.Helper()
	err := fleet.Host.Fleetlens.FleetV1alpha1().ResourceRegistries().Delete(context.Background(), name, metav1.DeleteOptions{})
	if !apierrors.IsNotFound(err) {
		harness.Must(t, err)
	}
}

// readConfigure makes a registry or a Scope, given its spec as YAML.
func readConfigure(t *testing.T, kind, name, spec string) {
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

// readAwaitHost waits until the value at a gjson path, in a custom resource of the host, contains some text.
func readAwaitHost(t *testing.T, resource, name, path, text string) {
	t.Helper()
	object := readURL{config: fleet.Host.Config, path: "/apis/fleetlens.io/v1alpha1/" + resource + "/" + name}
	harness.Eventually(t, func(ctx context.Context) error {
		reply, err := object.try(ctx)
		if err == nil && !strings.Contains(reply.Get(path).String(), text) {
			err = fmt.Errorf("want %q in %s of %s %s, got %q in %s", text, path, resource, name, reply.Get(path), reply.Get("status"))
		}
		return err
	})
}

// awaitStreams waits until the kind is cached from a member by streams of exactly these namespaces. "" is all.
func (k readKind) awaitStreams(t *testing.T, member string, want ...string) {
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
			if cached.APIVersion == k.apiVersion && cached.Resource == k.resource {
				if got = append(got, cached.Namespace); !cached.Synced {
					return fmt.Errorf("%s has not synced %+v", member, cached)
				}
			}
		}
		if !slices.Equal(got, want) {
			return fmt.Errorf("want %s of %s cached in %q, got %q", k.resource, member, want, got)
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
		readPath(alias, "/version").awaitStatus(t, 404, "neither a scope nor a member")
	})
	return alias
}

func readEqual[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if got, want := fmt.Sprint(got), fmt.Sprint(want); got != want {
		t.Errorf("%s: want %s, got %s", what, want, got)
	}
}

func readContains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in %.2000q", part, text)
		}
	}
}
