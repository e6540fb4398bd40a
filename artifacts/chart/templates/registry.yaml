{{- if .Values.defaultRegistry.enabled }}
apiVersion: fleetlens.io/v1alpha1
kind: ResourceRegistry
metadata:
  name: default
  labels:
    {{- include "fleetlens.labels" . | nindent 4 }}
spec:
  targetCluster:
    labelSelector:
      # fleetlens join --resources sets this label, on a member that would refuse the other lists.
      matchExpressions:
        - {key: fleetlens.io/own-registry, operator: DoesNotExist}
  resourceSelectors:
    {{- include "fleetlens.resourceSelectors" . | nindent 4 }}
{{- end }}
