// Package apiservice names the APIService that registers the server with its host. It spares its users a
// dependency on kube-aggregator.
package apiservice

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// Name is the APIService's name.
const Name = "v1alpha1." + searchv1alpha1.GroupName

// DefaultNamespace is where the server runs, unless it is told otherwise.
const DefaultNamespace = "fleetlens-system"

// Resource is the resource of APIServices.
var Resource = schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"}
