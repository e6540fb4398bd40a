package virtualnode

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/tidwall/gjson"
	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
)

// Webhook admits VirtualNodes. It keeps no state, and changes nothing.
type Webhook struct {
	host     hostClients
	defaults Defaults
}

// NewWebhook returns a webhook with clients of its own, so that no run of calls can delay a Lease.
func NewWebhook(host *rest.Config, defaults Defaults) (*Webhook, error) {
	clients, err := newHostClients(host)
	return &Webhook{host: clients, defaults: defaults}, err
}

func (h *Webhook) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	var review admissionv1.AdmissionReview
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

type patchOperation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

func (h *Webhook) admit(ctx context.Context, req *admissionv1.AdmissionRequest) ([]patchOperation, error) {
	virtual, err := parse(req.Object.Raw)
	if err != nil {
		return nil, err
	}
	spec := virtual.Spec.DeepCopy()
	// What was stored without the webhook must still be able to lose its finalizer.
	if virtual.DeletionTimestamp == nil {
		if err := validate(spec); err != nil {
			return nil, err
		}
	}
	if req.Operation == admissionv1.Create {
		if err := h.checkNames(ctx, virtual); err != nil {
			return nil, err
		}
		h.defaults.applyTo(spec)
	}
	spec.Template = completeTemplate(spec)

	// The rest stays as it was written, so that a tool that compares it with a file sees no drift.
	var patch []patchOperation
	set := func(name string, before, after any) {
		if !equality.Semantic.DeepEqual(before, after) {
			patch = append(patch, patchOperation{"add", "/spec/" + name, after})
		}
	}
	set("pendingTimeout", virtual.Spec.PendingTimeout, spec.PendingTimeout)
	set("limits", virtual.Spec.Limits, spec.Limits)
	set("template", virtual.Spec.Template, spec.Template)
	return patch, nil
}

// parse reads an object that the CRD's schema has yet to check. Limits come first, since some texts take minutes to
// read as a quantity.
func parse(object []byte) (*fleetv1alpha1.VirtualNode, error) {
	var parts struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Spec     struct {
			fleetv1alpha1.VirtualNodeSpec
			Limits         map[string]json.RawMessage `json:"limits"`
			PendingTimeout *string                    `json:"pendingTimeout"`
		} `json:"spec"`
	}
	if err := json.Unmarshal(object, &parts); err != nil {
		return nil, fmt.Errorf("it is not a VirtualNode: %w", err)
	}
	virtual := &fleetv1alpha1.VirtualNode{ObjectMeta: parts.Metadata, Spec: parts.Spec.VirtualNodeSpec}
	if virtual.Spec.Cluster == "" {
		return nil, errors.New("spec.cluster must name a Cluster")
	}
	if text := parts.Spec.PendingTimeout; text != nil {
		timeout, err := time.ParseDuration(*text)
		if err != nil {
			return nil, fmt.Errorf("spec.pendingTimeout is %q, and must be a duration such as 5m", *text)
		}
		virtual.Spec.PendingTimeout = &metav1.Duration{Duration: timeout}
	}
	texts := map[string]string{}
	for name, value := range parts.Spec.Limits {
		texts[name] = gjson.ParseBytes(value).String()
	}
	var err error
	if virtual.Spec.Limits, err = ParseLimits(texts); err != nil {
		return nil, fmt.Errorf("spec.limits: %w", err)
	}
	return virtual, nil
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
	if virtual.Name == "" {
		return errors.New("a VirtualNode needs a name, not a generateName")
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
