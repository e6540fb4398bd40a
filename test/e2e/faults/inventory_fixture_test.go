package faults

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"fleetlens.io/fleetlens/test/harness"
)

// release is a module that has an inventory's schema. The sum is the one that go.sum would have.
type release struct{ module, sum, file string }

var (
	clusterAPIRelease = release{
		"sigs.k8s.io/cluster-api@v1.14.2", "h1:o3GFNaeNFAOEEMpDPfhCK+2CjmV6gtQ8yLEcUwCg7bA=", "core/config/crd/bases/cluster.x-k8s.io_clusters.yaml",
	}
	clusterProfileRelease = release{
		"sigs.k8s.io/cluster-inventory-api@v0.2.0", "h1:gGbfhTLP+RWo2wZSNJNItrhsUrgVhxRlZCDizir/kF4=", "config/crd/bases/multicluster.x-k8s.io_clusterprofiles.yaml",
	}
	karmadaRelease = release{
		"github.com/karmada-io/karmada@v1.19.2", "h1:GNljiM3WnXroPMSK/zlHv9HcOPlVIt9VtHvOaWLk5SM=", "api/openapi-spec/swagger.json",
	}
)

// read has Go download the module, unless its cache has it, and decodes the file.
func (r release) read(t *testing.T, into any) {
	t.Helper()
	download := exec.CommandContext(t.Context(), "go", "mod", "download", "-json", r.module)
	download.Dir, download.Stderr = t.TempDir(), os.Stderr // outside this module, whose go.sum must not change
	out, err := download.Output()
	var module struct{ Dir, Sum string }
	if err != nil || json.Unmarshal(out, &module) != nil || module.Sum != r.sum {
		t.Fatalf("downloading %s, whose sum must be %s: %v\n%s", r.module, r.sum, err, out)
	}
	text, err := os.ReadFile(filepath.Join(module.Dir, r.file))
	harness.Must(t, err)
	if filepath.Ext(r.file) == ".json" {
		harness.Must(t, json.Unmarshal(text, into))
	} else {
		harness.Must(t, yaml.Unmarshal(text, into))
	}
}

// crd returns the release's CRD with only one of its versions, as a release before or after it has.
func (r release) crd(t *testing.T, version string) *apiextensionsv1.CustomResourceDefinition {
	crd := &apiextensionsv1.CustomResourceDefinition{}
	r.read(t, crd)
	crd.Spec.Versions = slices.DeleteFunc(crd.Spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool { return v.Name != version })
	crd.Spec.Versions[0].Storage = true
	return crd
}

// karmadaCRD has the schema that Karmada publishes for its Cluster, which an aggregated server serves and no CRD.
func karmadaCRD(t *testing.T) *apiextensionsv1.CustomResourceDefinition {
	var swagger struct {
		Definitions map[string]apiextensionsv1.JSONSchemaProps
	}
	karmadaRelease.read(t, &swagger)
	var inline func(apiextensionsv1.JSONSchemaProps) apiextensionsv1.JSONSchemaProps
	inline = func(schema apiextensionsv1.JSONSchemaProps) apiextensionsv1.JSONSchemaProps {
		if schema.Ref != nil {
			schema = swagger.Definitions[strings.TrimPrefix(*schema.Ref, "#/definitions/")]
		}
		schema = *schema.DeepCopy()
		schema.Default = nil // Go's zero values, which a CRD would have to validate
		for name, property := range schema.Properties {
			schema.Properties[name] = inline(property)
		}
		if schema.Items != nil {
			schema.Items.Schema = new(inline(*schema.Items.Schema))
		}
		if schema.AdditionalProperties != nil {
			schema.AdditionalProperties.Schema = new(inline(*schema.AdditionalProperties.Schema))
		}
		return schema
	}
	schema := inline(swagger.Definitions["com.github.karmada-io.karmada.pkg.apis.cluster.v1alpha1.Cluster"])
	schema.Properties["metadata"] = apiextensionsv1.JSONSchemaProps{Type: "object"}
	return &apiextensionsv1.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: "clusters.cluster.karmada.io"},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: "cluster.karmada.io", Scope: apiextensionsv1.ClusterScoped, Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: "Cluster", Plural: "clusters"},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{
				{Name: "v1alpha1", Served: true, Storage: true, Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &schema}},
			},
		},
	}
}

// serve installs a CRD in a cluster until the test ends.
func serve(t *testing.T, cluster *harness.Cluster, crd *apiextensionsv1.CustomResourceDefinition) {
	crds := clientset.NewForConfigOrDie(cluster.Config).ApiextensionsV1().CustomResourceDefinitions()
	_, err := crds.Create(t.Context(), crd, metav1.CreateOptions{})
	harness.Must(t, err)
	t.Cleanup(func() {
		harness.Must(t, harness.Wait(context.Background(), harness.Timeout, func(ctx context.Context) error {
			if err := crds.Delete(ctx, crd.Name, metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
				return os.ErrExist
			}
			return nil
		}))
	})
	harness.Must(t, cluster.WaitForCRDs(t.Context()))
}

// create makes an object, with its status. The cluster refuses a field that the schema lacks.
func create(t *testing.T, cluster *harness.Cluster, text string) {
	t.Helper()
	object := &unstructured.Unstructured{}
	harness.Must(t, yaml.Unmarshal([]byte(text), object))
	resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
	client := cluster.Dynamic.Resource(resource).Namespace(object.GetNamespace())
	made, err := client.Create(t.Context(), object, metav1.CreateOptions{FieldValidation: metav1.FieldValidationStrict})
	harness.Must(t, err)
	if status, hasStatus := object.Object["status"]; hasStatus {
		made.Object["status"] = status
		_, err = client.UpdateStatus(t.Context(), made, metav1.UpdateOptions{FieldValidation: metav1.FieldValidationStrict})
		harness.Must(t, err)
	}
}
