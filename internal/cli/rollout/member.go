package rollout

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

// RequestPatience is the usual time for one request to a member. It leaves the 30 s that one admission webhook may take.
const RequestPatience = 40 * time.Second

// Member is one cluster, reached by its own URL as the caller. It is for one goroutine at a time.
type Member struct {
	Name string
	// Away is set if the fleet already knows that the cluster cannot be reached.
	Away error
	// Kubectl starts a command for the user that reaches this cluster.
	Kubectl string

	objects   dynamic.Interface
	discovery *discovery.DiscoveryClient
	resources map[schema.GroupVersion][]metav1.APIResource
}

// NewMember returns a member, given the config of its own URL.
func NewMember(name string, config *rest.Config) (*Member, error) {
	m := &Member{Name: name, resources: map[schema.GroupVersion][]metav1.APIResource{}}
	config = rest.CopyConfig(config)
	config.WarningHandler, config.WarningHandlerWithContext, config.QPS = nil, m, -1
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	if m.objects, err = dynamic.NewForConfigAndClient(config, client); err != nil {
		return nil, err
	}
	m.discovery, err = discovery.NewDiscoveryClientForConfigAndClient(config, client)
	return m, err
}

// HandleWarningHeaderWithContext keeps a warning of the member's.
func (m *Member) HandleWarningHeaderWithContext(ctx context.Context, _ int, _, text string) {
	if kept, isWanted := ctx.Value(warningsKey{}).(*[]string); isWanted {
		*kept = append(*kept, text)
	}
}

// warningsKey is that of a context whose requests' warnings are appended to a *[]string.
type warningsKey struct{}

var errNoSuchKind = errors.New("the cluster does not serve")

// resourceOf finds the resource that serves a kind.
func (m *Member) resourceOf(ctx context.Context, kind schema.GroupVersionKind) (metav1.APIResource, error) {
	version := kind.GroupVersion()
	if _, isKnown := m.resources[version]; !isKnown {
		path := "/apis/" + version.String()
		if version.Group == "" {
			path = "/api/" + version.Version
		}
		var list metav1.APIResourceList
		result := m.discovery.RESTClient().Get().AbsPath(path).Do(ctx)
		if err := result.Error(); err != nil && !apierrors.IsNotFound(err) {
			return metav1.APIResource{}, err
		} else if err == nil {
			if err := result.Into(&list); err != nil {
				return metav1.APIResource{}, err
			}
		}
		m.resources[version] = list.APIResources
	}
	for _, resource := range m.resources[version] {
		if resource.Kind == kind.Kind && !strings.Contains(resource.Name, "/") {
			return resource, nil
		}
	}
	return metav1.APIResource{}, fmt.Errorf("%w the kind %s in %s", errNoSuchKind, kind.Kind, version)
}

// get returns nil for an object that is not there.
func get(ctx context.Context, resource dynamic.ResourceInterface, name string) (*unstructured.Unstructured, error) {
	object, err := resource.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return object, err
}

// statusCode is 0 for an error that is no answer of a server's.
func statusCode(err error) int32 {
	if status, isStatus := errors.AsType[*apierrors.StatusError](err); isStatus {
		return status.ErrStatus.Code
	}
	return 0
}

// isAway reports whether an error says that a member could not be asked, and nothing about the request.
func isAway(err error) bool {
	_, isTransport := errors.AsType[*url.Error](err)
	code := statusCode(err)
	return isTransport || errors.Is(err, context.DeadlineExceeded) ||
		code == http.StatusBadGateway || code == http.StatusServiceUnavailable || code == http.StatusGatewayTimeout
}

// mayHaveLanded reports whether a write that has failed could have been made all the same.
func mayHaveLanded(err error) bool {
	code := statusCode(err)
	return (code == 0 || code >= http.StatusInternalServerError) && !errors.As(err, new(conflictError)) && !errors.Is(err, errNotDeleted)
}
