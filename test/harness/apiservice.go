package harness

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

const (
	serviceName    = "fleetlens"
	apiServiceName = "v1alpha1." + searchv1alpha1.GroupName
)

const apiServiceManifests = `apiVersion: v1
kind: Service
metadata: {name: ` + serviceName + `, namespace: ` + Namespace + `}
spec: {type: ExternalName, externalName: localhost}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: ` + apiServiceName + `}
spec:
  group: ` + searchv1alpha1.GroupName + `
  version: v1alpha1
  groupPriorityMinimum: 1000
  versionPriority: 10
  service: {name: ` + serviceName + `, namespace: ` + Namespace + `, port: %d}
  caBundle: %s
`

func (h *Host) registerAPIService(ctx context.Context, port int) error {
	return h.Apply(ctx, fmt.Sprintf(apiServiceManifests, port, base64.StdEncoding.EncodeToString(h.CA.Bundle)))
}

// waitForAPIService returns once the aggregator passes requests on. Left alone, it would retry a server that was
// down only after a back-off of up to 30 s; a change to the APIService makes it look at once.
func (h *Host) waitForAPIService(ctx context.Context) error {
	apiServices := h.Dynamic.Resource(schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"})
	return Wait(ctx, Timeout, func(ctx context.Context) error {
		touch := fmt.Appendf(nil, `{"metadata":{"annotations":{"checked":%q}}}`, time.Now().Format(time.RFC3339Nano))
		apiService, err := apiServices.Patch(ctx, apiServiceName, types.MergePatchType, touch, metav1.PatchOptions{})
		if err != nil {
			return err
		}
		err = h.Client.Discovery().RESTClient().Get().AbsPath("/apis", searchv1alpha1.SchemeGroupVersion.String()).MaxRetries(0).Do(ctx).Error()
		if err != nil {
			return errors.Join(err, fmt.Errorf("the APIService's status is %v", apiService.Object["status"]))
		}
		return nil
	})
}
