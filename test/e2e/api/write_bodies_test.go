package api

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	typedappsv1 "k8s.io/client-go/kubernetes/typed/apps/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

var writeEncodings = map[string]string{"JSON": runtime.ContentTypeJSON, "protobuf": runtime.ContentTypeProtobuf}

func TestWriteOfWhatWasReadLeavesNoTrace(t *testing.T) {
	t.Parallel()
	ctx, s := t.Context(), fixture.NewSite(t)
	s.CreateDeployment(t, "web", "m1", "m2")
	s.CreateDeployment(t, "solo", "m1")
	s.AwaitCache(t)
	s.KeepUnchanged(t, "m2")

	byName := func(name string) metav1.ListOptions {
		return metav1.ListOptions{FieldSelector: "metadata.name=" + name}
	}
	reads := map[string]func(*testing.T, typedappsv1.DeploymentInterface, string) *appsv1.Deployment{
		"get": func(t *testing.T, client typedappsv1.DeploymentInterface, name string) *appsv1.Deployment {
			d, err := client.Get(ctx, name, metav1.GetOptions{})
			harness.Must(t, err)
			return d
		},
		"list": func(t *testing.T, client typedappsv1.DeploymentInterface, name string) *appsv1.Deployment {
			list, err := client.List(ctx, byName(name))
			if err != nil || len(list.Items) != 1 {
				t.Fatalf("want one item, got %v, %v", list, err)
			}
			return &list.Items[0]
		},
		"watch": func(t *testing.T, client typedappsv1.DeploymentInterface, name string) *appsv1.Deployment {
			ctx, cancel := context.WithTimeout(ctx, harness.Timeout)
			defer cancel()
			w, err := client.Watch(ctx, byName(name))
			harness.Must(t, err)
			defer w.Stop()
			event := <-w.ResultChan()
			d, ok := event.Object.(*appsv1.Deployment)
			if !ok {
				t.Fatalf("the first event is %+v", event)
			}
			return d
		},
	}
	for _, way := range []struct{ scope, asked, stored string }{{"all", "solo", "solo"}, {"all", "web@m1", "web"}, {"qualified", "solo", "solo"}} {
		for encoding, contentType := range writeEncodings {
			client := fixture.TypedClient(way.scope, contentType).AppsV1().Deployments(s.Namespace)
			for verb, read := range reads {
				t.Run(strings.Join([]string{way.scope, way.asked, verb, encoding}, " "), func(t *testing.T) {
					d, want := read(t, client, way.asked), s.Deployment(t, "m1", way.stored)
					for range 2 { // the second time with the first reply
						d.Spec.MinReadySeconds++
						want.Spec.MinReadySeconds++
						reply, err := client.Update(ctx, d, metav1.UpdateOptions{})
						harness.Must(t, err)
						before, _ := strconv.ParseInt(d.ResourceVersion, 10, 64)
						after, _ := strconv.ParseInt(reply.ResourceVersion, 10, 64)
						if reply.Name != d.Name || reply.Annotations[fleetv1alpha1.ClusterKey] != "m1" || after <= before {
							t.Errorf("%s at %d was answered with %+v", d.Name, before, reply.ObjectMeta)
						}
						d = reply
					}
					got := s.Deployment(t, "m1", way.stored)
					want.ResourceVersion, want.Generation, want.ManagedFields = got.ResourceVersion, got.Generation, got.ManagedFields
					if a, b := fixture.JSON(t, want), fixture.JSON(t, got); a != b {
						t.Errorf("m1 holds more than the edit:\n%s", fixture.Diff(a, b))
					}
				})
			}
		}
	}
	s.Stored(t, "m1")
}

// versionedWrites are the places in which a write to web@m1 can carry a version.
func versionedWrites(ctx context.Context, namespace string) map[string]func(version string) error {
	const name = "web@m1"
	request := func(method string) *rest.Request {
		return fixture.TypedClient("all", "").AppsV1().RESTClient().Verb(method).Namespace(namespace).Resource("deployments").Name(name).
			Param("fieldManager", "test")
	}
	patch := func(patchType types.PatchType, subresource, body string) func(string) error {
		return func(version string) error {
			r := request(http.MethodPatch).SetHeader("Content-Type", string(patchType)).Body(fmt.Appendf(nil, body, version))
			return r.SubResource(strings.Fields(subresource)...).Do(ctx).Error()
		}
	}
	web := func(version string) *appsv1.Deployment {
		d := fixture.NewDeployment(name, "app:2")
		d.APIVersion, d.Kind, d.ResourceVersion, d.Status.Replicas = "apps/v1", "Deployment", version, 7
		return d
	}
	const merge = `{"metadata":{"resourceVersion":%q},"spec":{"replicas":2}}`
	writes := map[string]func(string) error{
		"merge patch":     patch(types.MergePatchType, "", merge),
		"strategic patch": patch(types.StrategicMergePatchType, "", merge),
		"patch of scale":  patch(types.MergePatchType, "scale", merge),
		"JSON patch": patch(types.JSONPatchType, "",
			`[{"op":"replace","path":"/metadata/resourceVersion","value":%q},{"op":"add","path":"/metadata/labels/a","value":"b"}]`),
		"apply": patch(types.ApplyYAMLPatchType, "",
			"apiVersion: apps/v1\nkind: Deployment\nmetadata:\n  name: web@m1\n  resourceVersion: '%s'\nspec: {paused: true}"),
		"update as YAML": func(version string) error {
			body, err := yaml.Marshal(web(version))
			if err != nil {
				return err
			}
			return request(http.MethodPut).SetHeader("Content-Type", runtime.ContentTypeYAML).Body(body).Do(ctx).Error()
		},
		"delete by query": func(version string) error {
			return request(http.MethodDelete).Param("resourceVersion", version).Do(ctx).Error()
		},
	}
	for encoding, contentType := range writeEncodings {
		client := fixture.TypedClient("all", contentType).AppsV1().Deployments(namespace)
		writes["update as "+encoding] = func(version string) error {
			_, err := client.Update(ctx, web(version), metav1.UpdateOptions{})
			return err
		}
		writes["status as "+encoding] = func(version string) error {
			_, err := client.UpdateStatus(ctx, web(version), metav1.UpdateOptions{})
			return err
		}
		writes["scale as "+encoding] = func(version string) error {
			scale, err := client.GetScale(ctx, name, metav1.GetOptions{})
			if err == nil {
				scale.ResourceVersion, scale.Spec.Replicas = version, 3
				_, err = client.UpdateScale(ctx, name, scale, metav1.UpdateOptions{})
			}
			return err
		}
		writes["delete as "+encoding] = func(version string) error {
			return client.Delete(ctx, name, *metav1.NewRVDeletionPrecondition(version))
		}
	}
	return writes
}

func TestWriteHonoursTheVersionInEveryKindOfBody(t *testing.T) {
	t.Parallel()
	ctx, s := t.Context(), fixture.NewSite(t)
	s.CreateDeployment(t, "web", "m2")
	s.CreateDeployment(t, "other", "m1")
	s.KeepUnchanged(t, "m2")
	through, direct := admin.Client("all").AppsV1().Deployments(s.Namespace), fleet.Member("m1").Client.AppsV1().Deployments(s.Namespace)

	for name, write := range versionedWrites(ctx, s.Namespace) {
		t.Run(name, func(t *testing.T) {
			versionOf := func(name string) string {
				d, err := through.Get(ctx, name, metav1.GetOptions{})
				harness.Must(t, err)
				return d.ResourceVersion
			}
			s.CreateDeployment(t, "web", "m1")
			defer func() { _ = direct.Delete(ctx, "web", metav1.DeleteOptions{}) }() // the write may have been a delete
			outdated := versionOf("web@m1")
			current, err := direct.Patch(ctx, "web", types.MergePatchType, []byte(`{"spec":{"minReadySeconds":1}}`), metav1.PatchOptions{})
			harness.Must(t, err)

			before := s.Stored(t, "m1")
			for whose, version := range map[string]string{
				"an outdated": outdated, "another member's": versionOf("web@m2"), "another object's": versionOf("other@m1"),
				"the member's own": current.ResourceVersion, "a future": "9999999999999999",
			} {
				if err := write(version); !apierrors.IsConflict(err) {
					t.Errorf("with %s version, want a conflict, got %v", whose, err)
				}
			}
			if after := s.Stored(t, "m1"); after != before {
				t.Fatalf("a conflict has changed m1:\n%s", fixture.Diff(before, after))
			}
			harness.Must(t, write(versionOf("web@m1")))
			if s.Stored(t, "m1") == before {
				t.Error("with the current version, nothing was stored")
			}
		})
	}
}

func TestWriteBindsAndEvictsInTheNamedMember(t *testing.T) {
	t.Parallel()
	for encoding, contentType := range writeEncodings {
		t.Run(encoding, func(t *testing.T) {
			ctx, s := t.Context(), fixture.NewSite(t)
			pods := fixture.TypedClient("all", contentType).CoreV1().Pods(s.Namespace)
			for _, name := range []string{"web@m1", "web@m2"} {
				_, err := pods.Create(ctx, harness.NewPod(s.Namespace, name, "", nil), metav1.CreateOptions{})
				harness.Must(t, err)
			}
			s.KeepUnchanged(t, "m2")
			listed := func() []corev1.Pod {
				list, err := pods.List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=web@m1"})
				harness.Must(t, err)
				return list.Items
			}
			unbound, meta := listed()[0], metav1.ObjectMeta{Namespace: s.Namespace, Name: "web@m1"}

			harness.Must(t, pods.Bind(ctx, &corev1.Binding{ObjectMeta: meta, Target: corev1.ObjectReference{Name: "n1@m1"}}, metav1.CreateOptions{}))
			bound := listed()[0]
			if bound.Spec.NodeName != "n1@m1" {
				t.Errorf("after the binding, the pod's node is %q", bound.Spec.NodeName)
			}
			s.Stored(t, "m1")

			evict := func(version string) error {
				return pods.EvictV1(ctx, &policyv1.Eviction{ObjectMeta: meta, DeleteOptions: metav1.NewRVDeletionPrecondition(version)})
			}
			if err := evict(unbound.ResourceVersion); !apierrors.IsConflict(err) {
				t.Errorf("with an outdated version, want a conflict, got %v", err)
			}
			harness.Must(t, evict(bound.ResourceVersion))
			if left := listed(); len(left) > 0 && left[0].DeletionTimestamp == nil {
				t.Error("the list after the eviction does not show it")
			}
		})
	}
}

func TestWriteOfASavedCopyLeavesNoTrace(t *testing.T) {
	t.Parallel()
	s := fixture.NewSite(t)
	s.CreateDeployment(t, "web", "m1", "m2")
	s.CreateDeployment(t, "solo", "m1")
	s.AwaitCache(t)
	s.KeepUnchanged(t, "m2")
	kubectl := admin.Kubectl("all").In(s.Namespace)
	for name, stored := range map[string]string{"web@m1": "web", "solo": "solo"} {
		for i, command := range []string{"apply", "apply --server-side --force-conflicts", "replace --save-config"} {
			saved := kubectl.Must(t, "get", "deploy", name, "-o", "yaml")
			edited := strings.Replace(saved, fmt.Sprintf("replicas: %d\n", i+1), fmt.Sprintf("replicas: %d\n", i+2), 1)
			fixture.WantKubectl(t, kubectl.WithStdin(edited), command+" -f -", 0)
			if got := int(*s.Deployment(t, "m1", stored).Spec.Replicas); got != i+2 {
				t.Errorf("after %s of %s, want %d replicas, got %d", command, name, i+2, got)
			}
			s.Stored(t, "m1")
		}
	}
}

func TestWriteRefusesABadBodyAndStoresNothing(t *testing.T) {
	t.Parallel()
	ctx, s := t.Context(), fixture.NewSite(t)
	s.CreateDeployment(t, "web", "m1", "m2")
	s.AwaitCache(t)
	s.KeepUnchanged(t, "m1", "m2", "m3")
	client := admin.Client("all").AppsV1()
	read, err := client.Deployments(s.Namespace).Get(ctx, "web@m1", metav1.GetOptions{})
	harness.Must(t, err)
	read.Name, read.Labels, read.Spec.Selector = "web@m2", nil, fixture.NewDeployment("web", "").Spec.Selector

	const (
		put, patch, post, remove = http.MethodPut, http.MethodPatch, http.MethodPost, http.MethodDelete
		asJSON, asMerge          = runtime.ContentTypeJSON, string(types.MergePatchType)
	)
	audits := []harness.AuditLog{fleet.Member("m1").Audit(), fleet.Member("m2").Audit()}
	for _, test := range []struct {
		name, method, object, contentType, body string
		code                                    int32
		want                                    string
	}{
		{"another member's annotation", put, "web@m2", asJSON, fixture.JSON(t, read), 400,
			`metadata.annotations[fleetlens.io/cluster] says "m1", but this write goes to m2: to write there, remove it or change it to "m2"`},
		{"a create with another member's annotation", post, "", asJSON, `{"metadata":{"name":"new@m2","annotations":{"fleetlens.io/cluster":"m1"}}}`, 400, `says "m1"`},
		{"another member's name", put, "web@m1", asJSON, `{"metadata":{"name":"web@m2"}}`, 400, "metadata.name ends in @m2"},
		{"JSON cut short", put, "web@m1", asJSON, `{"metadata":{"resourceVersion":"1"`, 400, "not valid JSON"},
		{"text after the JSON", patch, "web@m1", asMerge, `{"spec":{"replicas":2}} x`, 400, "not valid JSON"},
		{"no body", put, "web@m1", asJSON, ``, 400, "not valid JSON"},
		{"broken YAML", patch, "web@m1", string(types.ApplyYAMLPatchType), "metadata: [", 400, "not valid YAML"},
		{"broken protobuf", put, "web@m1", runtime.ContentTypeProtobuf, "k8s\x00\x0a\xff", 400, "not valid protobuf"},
		{"a JSON patch that is no list", patch, "web@m1", string(types.JSONPatchType), `{}`, 400, "array of operations"},
		{"a version that is a number", patch, "web@m1", asMerge, `{"metadata":{"resourceVersion":12}}`, 400, "metadata.resourceVersion must be a string"},
		{"broken options of a delete", remove, "web@m1", asJSON, `{"preconditions":`, 400, "not valid JSON"},
		{"an unknown format", put, "web@m1", "text/plain", `{}`, 415, "send JSON, YAML or protobuf"},
		{"a create without a member", post, "", asJSON, `{"metadata":{"name":"new"}}`, 405, "NAME@CLUSTER"},
		{"a create with the annotation alone", post, "", asJSON, `{"metadata":{"name":"new","annotations":{"fleetlens.io/cluster":"m1"}}}`, 405, "NAME@CLUSTER"},
		{"a create whose selector names no member", post, "", asJSON, `{"spec":{"selector":{"matchLabels":{"fleetlens.io/cluster":"m9"}}}}`, 405, "NAME@CLUSTER"},
		{"a create in two members", post, "", asJSON, `{"metadata":{"name":"new@m1","ownerReferences":[{"name":"web@m2"}]}}`, 400, "more than one cluster (m1, m2)"},
		{"a delete of the collection", remove, "", asJSON, `{}`, 405, "proxying/CLUSTER/proxy"},
	} {
		t.Run(test.name, func(t *testing.T) {
			request := client.RESTClient().Verb(test.method).Namespace(s.Namespace).Resource("deployments").Suffix(test.object)
			err := request.SetHeader("Content-Type", test.contentType).Body([]byte(test.body)).Do(ctx).Error()
			if status, ok := err.(apierrors.APIStatus); !ok || status.Status().Code != test.code || !strings.Contains(err.Error(), test.want) {
				t.Errorf("want %d and %q, got %#v", test.code, test.want, err)
			}
		})
	}
	for _, audit := range audits {
		events, err := audit.Events()
		harness.Must(t, err)
		for _, event := range events {
			if event.ObjectRef != nil && event.ObjectRef.Namespace == s.Namespace && event.Verb != "get" {
				t.Errorf("a member was sent %s %s", event.Verb, event.RequestURI)
			}
		}
	}
}

func TestWriteCreatesInTheMemberThatAFieldNames(t *testing.T) {
	t.Parallel()
	ctx, s := t.Context(), fixture.NewSite(t)
	s.KeepUnchanged(t, "m1", "m3")
	pods, direct := fixture.TypedClient("all", "").CoreV1().Pods(s.Namespace), fleet.Member("m2").Client.CoreV1().Pods(s.Namespace)
	for field, test := range map[string]struct {
		edit      func(*corev1.Pod)
		qualified bool
	}{
		"name":         {func(p *corev1.Pod) { p.Name = "named@m2" }, true},
		"generateName": {func(p *corev1.Pod) { p.GenerateName = "web@m2-" }, true},
		"nodeName":     {func(p *corev1.Pod) { p.Name, p.Spec.NodeName = "placed", "n1@m2" }, false},
		"owner": {func(p *corev1.Pod) {
			p.Name, p.OwnerReferences = "owned", fixture.OwnedBy(&metav1.ObjectMeta{Name: "web@m2", UID: "1"}, "ReplicaSet")
		}, false},
	} {
		t.Run(field, func(t *testing.T) {
			pod := harness.NewPod(s.Namespace, "", "", nil)
			test.edit(pod)
			reply, err := pods.Create(ctx, pod, metav1.CreateOptions{})
			harness.Must(t, err)
			name, qualified := strings.CutSuffix(reply.Name, "@m2")
			if stored, err := direct.Get(ctx, name, metav1.GetOptions{}); err != nil || stored.UID != reply.UID || qualified != test.qualified {
				t.Errorf("the reply names %s, and m2 answers %v", reply.Name, err)
			}
			reply.Labels = map[string]string{"updated": "with-the-reply"}
			_, err = pods.Update(ctx, reply, metav1.UpdateOptions{})
			harness.Must(t, err)
		})
	}
	s.Stored(t, "m2")
}
