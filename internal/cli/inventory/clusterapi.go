package inventory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/clientcmd"
)

// capiCluster has the fields of both v1beta2 and v1beta1.
type capiCluster struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		ControlPlaneEndpoint struct {
			Host string `json:"host"`
			Port int    `json:"port"`
		} `json:"controlPlaneEndpoint"`
	} `json:"spec"`
	Status struct {
		Phase          string `json:"phase"`
		Initialization struct {
			ControlPlaneInitialized bool `json:"controlPlaneInitialized"`
		} `json:"initialization"`
		ControlPlaneReady bool            `json:"controlPlaneReady"`
		Conditions        []capiCondition `json:"conditions"`
	} `json:"status"`
}

type capiCondition struct {
	Type   string `json:"type"`
	Status string `json:"status"`
}

func (c *capiCluster) hasControlPlane() bool {
	return c.Status.Initialization.ControlPlaneInitialized || c.Status.ControlPlaneReady ||
		slices.Contains(c.Status.Conditions, capiCondition{"ControlPlaneInitialized", "True"})
}

func (h *hub) clusterAPI(ctx context.Context) (entries []*Entry, _ error) {
	clusters, err := list[capiCluster](ctx, h, schema.GroupResource{Group: "cluster.x-k8s.io", Resource: "clusters"}, "v1beta2", "v1beta1")
	for _, cluster := range clusters {
		e := newEntry(cluster.Metadata, "")
		if endpoint := cluster.Spec.ControlPlaneEndpoint; endpoint.Host != "" {
			e.Server = withScheme(endpoint.Host) // some providers write a URL here
			if e.Server != endpoint.Host {
				e.Server = withScheme(net.JoinHostPort(endpoint.Host, strconv.Itoa(endpoint.Port)))
			}
		}
		if e.skip == "" && !cluster.hasControlPlane() {
			e.isPending = true
			e.skip = "it has no control plane yet: its phase is " + cmp.Or(cluster.Status.Phase, "Pending")
		}
		e.connect = func(ctx context.Context) (*Access, error) {
			secret, err := h.kube.CoreV1().Secrets(e.Place).Get(ctx, cluster.Metadata.Name+"-kubeconfig", metav1.GetOptions{})
			if err != nil {
				return nil, err
			}
			return h.Consent.kubeconfigAccess(secret.Data["value"])
		}
		entries = append(entries, e)
	}
	return entries, err
}

// kubeconfigAccess uses the current context of a kubeconfig from a Secret, or its only one.
func (c Consent) kubeconfigAccess(text []byte) (*Access, error) {
	config, err := clientcmd.Load(text)
	if err != nil || len(config.Contexts) == 0 { // the error would quote a part of it
		return nil, errors.New(`the key "value" of its Secret is not a kubeconfig with a context`)
	}
	name := config.CurrentContext
	if name == "" && len(config.Contexts) == 1 {
		name = slices.Collect(maps.Keys(config.Contexts))[0]
	}
	context := config.Contexts[name]
	if context == nil || config.Clusters[context.Cluster] == nil || config.AuthInfos[context.AuthInfo] == nil {
		return nil, fmt.Errorf("the kubeconfig in its Secret lacks the current context, %q, or that one's cluster or user", name)
	}
	return c.fromSecret(config.Clusters[context.Cluster], config.AuthInfos[context.AuthInfo])
}
