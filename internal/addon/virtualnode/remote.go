package virtualnode

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"net/url"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"

	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/access"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

func corePath(namespace, resource string) string {
	return "/api/v1/namespaces/" + namespace + "/" + resource
}

// byName makes a list stand in for a get, which the reader may not do.
func byName(name string) url.Values {
	return url.Values{"fieldSelector": {fields.OneTermEqualSelector("metadata.name", name).String()}}
}

// readPod returns the pod of that name that the member has now, or nil.
func readPod(ctx context.Context, m *member.Member, key types.NamespacedName) (*corev1.Pod, error) {
	pod, _, err := readPodAndVersion(ctx, m, key)
	return pod, err
}

// readPodAndVersion also returns the version of the member's pods, which unlike that of an old pod can be watched from.
func readPodAndVersion(ctx context.Context, m *member.Member, key types.NamespacedName) (*corev1.Pod, string, error) {
	var list corev1.PodList
	err := member.Decode(m.Read, member.NewRequest(ctx, http.MethodGet, corePath(key.Namespace, "pods"), byName(key.Name), nil), &list)
	if err != nil || len(list.Items) == 0 {
		return nil, "", err
	}
	return &list.Items[0], list.ResourceVersion, nil
}

func listMetadata(ctx context.Context, m *member.Member, path string, query url.Values) ([]metav1.PartialObjectMetadata, error) {
	req := member.NewRequest(ctx, http.MethodGet, path, query, nil)
	req.Header.Set("Accept", "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1")
	var list metav1.PartialObjectMetadataList
	err := member.Decode(m.Read, req, &list)
	return list.Items, err
}

// lacks reports whether the member is known not to have an object. A narrowed reader cannot tell.
func lacks(ctx context.Context, m *member.Member, namespace string, ref reference) (bool, error) {
	found, err := listMetadata(ctx, m, corePath(namespace, ref.resource()), byName(ref.name))
	if apierrors.IsForbidden(err) {
		return false, nil
	}
	return err == nil && len(found) == 0, err
}

func refusesWrites(m *member.Member) *cause {
	if m.Spec().Writes == fleetv1alpha1.WritesNone {
		return causef(reasonWritesRefused, "member %s takes no writes: its Cluster says writes: None", m.Name)
	}
	return nil
}

// write sends a request about a copy, as the service account that its original has on the host.
func (n *node) write(ctx context.Context, m *member.Member, remote *corev1.Pod, method string, query url.Values, body, reply any) error {
	if refusal := refusesWrites(m); refusal != nil {
		return refusal
	}
	account := serviceaccount.UserInfo(remote.Namespace, remote.Annotations[serviceAccountKey], "")
	identity, err := access.NewIdentity(&user.DefaultInfo{Name: account.GetName(), Groups: append(account.GetGroups(), user.AllAuthenticated)})
	if err != nil {
		return err
	}
	encoded, err := json.Marshal(body)
	if err != nil {
		return err
	}
	path := corePath(remote.Namespace, "pods")
	if method != http.MethodPost {
		path += "/" + remote.Name
	}
	req := member.NewRequest(ctx, method, path, query, bytes.NewReader(encoded))
	if method == http.MethodPatch {
		req.Header.Set("Content-Type", string(types.StrategicMergePatchType))
	}
	return member.Decode(n.fleet.Transport(identity, m).RoundTrip, req, reply)
}

// createCopy is strict, so that an older member refuses a field that it would otherwise drop.
func (n *node) createCopy(ctx context.Context, m *member.Member, remote *corev1.Pod, dryRun ...string) (*corev1.Pod, error) {
	created := &corev1.Pod{}
	return created, n.write(ctx, m, remote, http.MethodPost, url.Values{"fieldValidation": {metav1.FieldValidationStrict}, "dryRun": dryRun}, remote, created)
}

// releaseCopy lets the member schedule this very copy, and no later one of its name.
func (n *node) releaseCopy(ctx context.Context, m *member.Member, remote *corev1.Pod) error {
	return n.write(ctx, m, remote, http.MethodPatch, nil, map[string]any{
		"metadata": map[string]any{"uid": remote.UID, "resourceVersion": remote.ResourceVersion},
		"spec":     map[string]any{"schedulingGates": []map[string]string{{"$patch": "delete", "name": gate}}},
	}, &struct{}{})
}

// deleteCopy deletes a copy only if it is still as it was read, so one that has started since is looked at again.
func (n *node) deleteCopy(ctx context.Context, m *member.Member, remote *corev1.Pod, graceSeconds *int64) error {
	err := n.write(ctx, m, remote, http.MethodDelete, nil, &metav1.DeleteOptions{
		GracePeriodSeconds: graceSeconds, Preconditions: &metav1.Preconditions{UID: &remote.UID, ResourceVersion: &remote.ResourceVersion},
	}, &struct{}{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
