apiVersion: v2
name: fleetlens
description: Makes a fleet of Kubernetes clusters answer as one cluster
type: application
version: 0.1.0
kubeVersion: ">=1.28.0-0"
