// +k8s:deepcopy-gen=package
// +k8s:openapi-gen=true
// +k8s:openapi-model-package=io.fleetlens.search.v1alpha1
// +groupName=search.fleetlens.io

// Package v1alpha1 holds the resources of the aggregated API. None of them is stored.
package v1alpha1
