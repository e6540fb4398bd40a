package report

import (
	"context"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
	"fleetlens.io/fleetlens/pkg/generated/clientset/versioned/scheme"
	searchclient "fleetlens.io/fleetlens/pkg/generated/clientset/versioned/typed/search/v1alpha1"
)

type queries struct{ client rest.Interface }

// NewQueries returns a client that decodes an answer in one pass. The generated one takes four, which for a large
// answer is most of a command's own time.
func NewQueries(client rest.Interface) searchclient.QueryInterface { return queries{client} }

func (q queries) Create(ctx context.Context, query *searchv1alpha1.Query, options metav1.CreateOptions) (*searchv1alpha1.Query, error) {
	result := q.client.Post().Resource("queries").VersionedParams(&options, scheme.ParameterCodec).Body(query).Do(ctx)
	if err := result.Error(); err != nil {
		return nil, err
	}
	body, _ := result.Raw() // its error is the one above
	reply := &searchv1alpha1.Query{}
	if err := json.Unmarshal(body, reply, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true)); err != nil || reply.Kind != "Query" {
		// client-go knows what else a reply can be, and how to say so.
		reply = &searchv1alpha1.Query{}
		if err := result.Into(reply); err != nil {
			return nil, fmt.Errorf("reading the answer: %w", err)
		}
	}
	return reply, nil
}
