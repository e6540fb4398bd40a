// +k8s:deepcopy-gen=package
// +k8s:openapi-gen=true
// +k8s:openapi-model-package=io.fleetlens.v1alpha1
// +groupName=fleetlens.io
// +groupGoName=Fleet

// Package v1alpha1 holds the custom resources that configure a fleet. They are stored on the host.
package v1alpha1
