package virtualnode

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"
	"gomodules.xyz/jsonpatch/v2"
	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

const (
	// WebhookPath is where the host calls the webhook, on the secure port.
	WebhookPath = "/admit/virtualnodes"
	// webhookName names the MutatingWebhookConfiguration.
	webhookName = "fleetlens-virtual-nodes"

	// maxReviewBytes has room for an object and its old state, each as large as a host accepts.
	maxReviewBytes = 7 << 20
	// maxSpecBytes has room for every list and map at its longest. The schema counts their items only later.
	maxSpecBytes = 128 << 10
	// maxReviews leaves the server's memory, and its places for requests in flight, to callers who have a name.
	maxReviews = 16
)

// Webhook admits VirtualNodes. It keeps no state, and changes nothing.
type Webhook struct {
	host     hostClients
	defaults Defaults
	inFlight atomic.Int32
}

// NewWebhook returns a webhook with clients of its own, so that no run of calls can delay a Lease.
func NewWebhook(host *rest.Config, defaults Defaults) (*Webhook, error) {
	clients, err := newHostClients(host)
	return &Webhook{host: clients, defaults: defaults}, err
}

// request is the part of an AdmissionRequest that is needed. The rest has lists, which take many times their size
// to decode.
type request struct {
	UID       types.UID             `json:"uid"`
	Operation admissionv1.Operation `json:"operation"`
	Object    json.RawMessage       `json:"object"`
}

func (h *Webhook) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	defer h.inFlight.Add(-1)
	if h.inFlight.Add(1) > maxReviews {
		w.Header().Set("Retry-After", "1") // which a host's client obeys
		http.Error(w, "too many VirtualNodes are being checked at once", http.StatusTooManyRequests)
		return
	}
	var review struct {
		metav1.TypeMeta
		Request *request `json:"request"`
	}
	if err := json.NewDecoder(http.MaxBytesReader(w, req.Body, maxReviewBytes)).Decode(&review); err != nil || review.Request == nil {
		http.Error(w, "send an AdmissionReview of admission.k8s.io/v1, of at most 7 MiB", http.StatusBadRequest)
		return
	}
	response := &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
	if patch, err := h.admit(req.Context(), review.Request); err != nil {
		response.Allowed, response.Result = false, &metav1.Status{Code: http.StatusBadRequest, Reason: metav1.StatusReasonBadRequest, Message: err.Error()}
	} else if len(patch) > 0 {
		response.Patch, _ = json.Marshal(patch)
		response.PatchType = new(admissionv1.PatchTypeJSONPatch)
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(admissionv1.AdmissionReview{TypeMeta: review.TypeMeta, Response: response})
}

func (h *Webhook) admit(ctx context.Context, req *request) ([]jsonpatch.Operation, error) {
	virtual, err := parse(req.Object)
	if err != nil {
		// What was stored without the webhook must still be able to lose its finalizer.
		if req.Operation == admissionv1.Update && gjson.GetBytes(req.Object, "metadata.deletionTimestamp").Str != "" {
			return nil, nil
		}
		return nil, err
	}
	spec := virtual.Spec.DeepCopy()
	if req.Operation == admissionv1.Create {
		if err := h.checkNames(ctx, virtual); err != nil {
			return nil, err
		}
		h.defaults.applyTo(spec)
	}
	spec.Template = completeTemplate(spec)

	// The rest stays as it was written, so that a tool that compares it with a file sees no drift.
	var patch []jsonpatch.Operation
	set := func(name string, before, after any) {
		if !equality.Semantic.DeepEqual(before, after) {
			patch = append(patch, jsonpatch.NewOperation("add", "/spec/"+name, after))
		}
	}
	set("pendingTimeout", virtual.Spec.PendingTimeout, spec.PendingTimeout)
	set("limits", virtual.Spec.Limits, spec.Limits)
	set("template", virtual.Spec.Template, spec.Template)
	return patch, nil
}

// parse reads and validates an object that the CRD's schema has yet to check. Limits come first, since some texts take minutes to
// read as a quantity.
func parse(object []byte) (*fleetv1alpha1.VirtualNode, error) {
	raw := cmp.Or(gjson.GetBytes(object, "spec").Raw, "{}")
	if len(raw) > maxSpecBytes {
		return nil, fmt.Errorf("spec has %d bytes, and may have at most %d KiB", len(raw), maxSpecBytes>>10)
	}
	var spec struct {
		fleetv1alpha1.VirtualNodeSpec
		Limits         map[string]json.RawMessage `json:"limits"`
		PendingTimeout *string                    `json:"pendingTimeout"`
	}
	if err := json.Unmarshal([]byte(raw), &spec); err != nil {
		return nil, fmt.Errorf("spec is not a VirtualNode's: %w", err)
	}
	virtual := &fleetv1alpha1.VirtualNode{ObjectMeta: metav1.ObjectMeta{Name: gjson.GetBytes(object, "metadata.name").Str}, Spec: spec.VirtualNodeSpec}
	if len(validation.IsDNS1123Label(spec.Cluster)) > 0 {
		return nil, errors.New("spec.cluster must be the name of a Cluster, which is a DNS label")
	}
	if text := spec.PendingTimeout; text != nil {
		timeout, err := time.ParseDuration(*text)
		if err != nil {
			return nil, fmt.Errorf("spec.pendingTimeout is %q, and must be a duration such as 5m", *text)
		}
		virtual.Spec.PendingTimeout = &metav1.Duration{Duration: timeout}
	}
	texts := map[string]string{}
	for name, value := range spec.Limits {
		texts[name] = gjson.ParseBytes(value).String()
	}
	var err error
	virtual.Spec.Limits, err = ParseLimits(texts)
	if err != nil {
		return nil, fmt.Errorf("spec.limits: %w", err)
	}
	return virtual, validate(&virtual.Spec)
}

// checkNames asks the host itself, since a Cluster and its VirtualNode often come in one file.
func (h *Webhook) checkNames(ctx context.Context, virtual *fleetv1alpha1.VirtualNode) error {
	unchecked := func(err error) error {
		klog.FromContext(ctx).Error(err, "Cannot check a VirtualNode against the host")
		return errors.New("its name and its cluster could not be checked: see the server's log")
	}
	switch _, err := h.host.custom.FleetV1alpha1().Clusters().Get(ctx, virtual.Spec.Cluster, metav1.GetOptions{}); {
	case apierrors.IsNotFound(err):
		return fmt.Errorf("spec.cluster: there is no Cluster named %q: join it first", virtual.Spec.Cluster)
	case err != nil:
		return unchecked(err)
	}
	if len(validation.IsDNS1123Label(virtual.Name)) > 0 {
		return errors.New("the name must be a DNS label: at most 63 lower-case letters, digits and hyphens, and no generateName")
	}
	switch _, err := h.host.kube.CoreV1().Nodes().Get(ctx, virtual.Name, metav1.GetOptions{}); {
	case err == nil:
		return fmt.Errorf("the host already has a Node named %q: choose another name", virtual.Name)
	case !apierrors.IsNotFound(err):
		return unchecked(err)
	}
	return nil
}

// Trust has the host verify the webhook with a bundle, for a server that issues its own certificate.
func (h *Webhook) Trust(ctx context.Context, bundle []byte) error {
	configurations := h.host.kube.AdmissionregistrationV1().MutatingWebhookConfigurations()
	configuration, err := configurations.Get(ctx, webhookName, metav1.GetOptions{})
	if err != nil {
		return err
	}
	current := true
	for i := range configuration.Webhooks {
		client := &configuration.Webhooks[i].ClientConfig
		current, client.CABundle = current && slices.Equal(client.CABundle, bundle), bundle
	}
	if !current {
		_, err = configurations.Update(ctx, configuration, metav1.UpdateOptions{})
	}
	return err
}
