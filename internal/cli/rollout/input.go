package rollout

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/cli-runtime/pkg/resource"

	"fleetlens.io/fleetlens/internal/object/rewrite"
	"fleetlens.io/fleetlens/internal/query/change"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// ReadManifests reads objects as kubectl does.
func ReadManifests(files resource.FilenameOptions, stdin io.Reader) ([]*unstructured.Unstructured, error) {
	if len(files.Filenames) == 0 && files.Kustomize == "" {
		return nil, errors.New("name the manifests, with -f FILE, -f FOLDER, -f - or -k FOLDER")
	}
	builder := resource.NewLocalBuilder().Unstructured().ContinueOnError().Flatten()
	if slices.Contains(files.Filenames, "-") && files.Kustomize == "" { // the builder itself knows only the process's standard input
		builder.Stream(decoded(stdin), "standard input")
		files.Filenames = slices.DeleteFunc(slices.Clone(files.Filenames), func(name string) bool { return name == "-" })
	}
	infos, err := builder.FilenameParam(false, &files).Do().Infos()
	if err != nil {
		return nil, errors.New(withoutQuotations(err.Error()))
	}
	var manifests []*unstructured.Unstructured
	for _, info := range infos {
		manifest, err := manifestOf(info.Object.(*unstructured.Unstructured))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", info.Source, err)
		}
		manifests = append(manifests, manifest)
	}
	if len(manifests) == 0 {
		return nil, errors.New("the input has no objects")
	}
	return manifests, nil
}

// decoded reads UTF-8, or UTF-16 with a byte order mark, as the builder does for files.
func decoded(text io.Reader) io.Reader {
	return transform.NewReader(text, unicode.BOMOverride(unicode.UTF8.NewDecoder()))
}

// manifestOf takes out of an object what a cluster, or a read through the fleet, has put in.
func manifestOf(object *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	switch {
	case object.GetAPIVersion() == "":
		return nil, fmt.Errorf("a %s has no apiVersion", object.GetKind())
	case object.GetName() == "":
		return nil, fmt.Errorf("a %s has no metadata.name, which an apply needs as text", object.GetKind())
	}
	manifest := &unstructured.Unstructured{Object: change.Intent(object.Object)}
	if ref := refOf(manifest); ref.kind() == "Secret" {
		if err := foldStringData(manifest); err != nil {
			return nil, fmt.Errorf("%s: %w", ref, err)
		}
	}
	source, _, _ := unstructured.NestedString(manifest.Object, "metadata", "annotations", fleetv1alpha1.ClusterKey)
	if source == "" {
		return manifest, nil
	}
	body, err := rewrite.ParseBody(runtime.ContentTypeJSON, []byte(change.JSON(manifest.Object)))
	if err != nil {
		return nil, err
	}
	plural, _ := meta.UnsafeGuessKindToResource(manifest.GroupVersionKind())
	undone, err := body.Undo(rewrite.ShapeOf(plural.GroupResource(), ""), rewrite.Target{Members: func(name string) bool { return name == source }, Cluster: source})
	if err != nil {
		return nil, err
	}
	return manifest, manifest.UnmarshalJSON(undone)
}

// InNamespace gives a namespace to the manifests that have none, which each cluster later takes off the kinds that it keeps
// outside namespaces. If it is required, a manifest with another is an error. Of two with one name the later stays, and warn is told.
func InNamespace(manifests []*unstructured.Unstructured, namespace string, isRequired bool, warn func(string)) ([]*unstructured.Unstructured, error) {
	var distinct []*unstructured.Unstructured
	for _, manifest := range manifests {
		written := refOf(manifest)
		if written.Namespace == "" {
			manifest.SetNamespace(namespace)
		} else if isRequired && written.Namespace != namespace {
			return nil, fmt.Errorf("%s does not go with --namespace %s", written, namespace)
		}
		at := slices.IndexFunc(distinct, func(other *unstructured.Unstructured) bool { return refOf(other).is(refOf(manifest)) })
		if at < 0 {
			distinct = append(distinct, manifest)
			continue
		} else if intentOf(distinct[at]) != intentOf(manifest) {
			warn(fmt.Sprintf("%s is in the input twice, and the later one is used", written))
		}
		distinct[at] = manifest
	}
	return distinct, nil
}
