#!/usr/bin/env bash
# Copies the CRDs into the Helm chart, and renders the plain manifests from it.
# With --verify it changes nothing, and fails if either is out of date.
set -euo pipefail

if (($# > 1)) || [[ ${1:---verify} != --verify ]]; then
	echo "usage: $0 [--verify]" >&2
	exit 2
fi

cd "$(dirname "$0")/.."
hack/tools.sh helm
manifests=artifacts/manifests/fleetlens.yaml

render() {
	cat <<-EOF
		# Rendered from artifacts/chart by make generate. Apply artifacts/crds first.
		apiVersion: v1
		kind: Namespace
		metadata:
		  name: fleetlens-system
	EOF
	# As rendered for OpenShift, the pod names no user. It then starts there too, and elsewhere runs as the image's user.
	.tools/bin/helm template fleetlens artifacts/chart --namespace fleetlens-system --api-versions security.openshift.io/v1
}

rendered=$(render)
if (($# == 0)); then
	rm -rf artifacts/chart/crds
	cp -R artifacts/crds artifacts/chart/crds
	echo "$rendered" >"$manifests"
elif ! diff -ru artifacts/chart/crds artifacts/crds || ! diff -u "$manifests" - <<<"$rendered"; then
	echo "artifacts/chart/crds or $manifests is out of date: run make generate" >&2
	exit 1
fi
