#!/usr/bin/env bash
# Generates deepcopy, OpenAPI, clients, listers, informers and CRDs from the types in pkg/apis.
# With --verify it changes nothing, and fails if a generated file is out of date.
set -euo pipefail

if (($# > 1)) || [[ ${1:---verify} != --verify ]]; then
	echo "usage: $0 [--verify]" >&2
	exit 2
fi

root=$(cd "$(dirname "$0")/.." && pwd -P)
bin=$root/.tools/codegen
module=fleetlens.io/fleetlens
out=$module/pkg/generated
apis=("$module/pkg/apis/fleet/v1alpha1" "$module/pkg/apis/search/v1alpha1")

"$root/hack/tools.sh" codegen

# The generators work on a copy, so a failure leaves the tree as it was.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/pkg"
cp "$root/go.mod" "$root/go.sum" "$work"
cp -R "$root/pkg/apis" "$work/pkg"
cd "$work"
find pkg/apis -name 'zz_generated.*' -delete

"$bin/deepcopy-gen" --output-file zz_generated.deepcopy.go "${apis[@]}"

# A GenericAPIServer needs the definitions of these as well as of its own types.
upstream=(k8s.io/apimachinery/pkg/{apis/meta/v1,runtime,version,api/resource,util/intstr})
"$bin/openapi-gen" --output-dir pkg/generated/openapi --output-pkg "$out/openapi" \
	--output-file zz_generated.openapi.go --output-model-name-file zz_generated.model_name.go \
	--report-filename violations "${upstream[@]/#/--readonly-pkg=}" "${upstream[@]}" "${apis[@]}"
if grep "$module" violations >&2; then
	exit 1
fi

"$bin/client-gen" --output-dir pkg/generated/clientset --output-pkg "$out/clientset" \
	--clientset-name versioned --input-base "" "${apis[@]/#/--input=}"
"$bin/lister-gen" --output-dir pkg/generated/listers --output-pkg "$out/listers" "${apis[@]}"
"$bin/informer-gen" --output-dir pkg/generated/informers --output-pkg "$out/informers" \
	--versioned-clientset-package "$out/clientset/versioned" --listers-package "$out/listers" "${apis[@]}"

# The aggregated group is served by Fleetlens itself, and has no CRDs.
"$bin/controller-gen" crd paths=./pkg/apis/fleet/... output:crd:dir=artifacts/crds

if [[ ${1:-} == --verify ]]; then
	for dir in pkg/apis pkg/generated artifacts/crds; do
		if ! diff -ru "$root/$dir" "$dir"; then
			echo "$dir is out of date: run make generate" >&2
			exit 1
		fi
	done
	exit
fi

find "$root/pkg/apis" -name 'zz_generated.*' -delete
find pkg/apis -name 'zz_generated.*' | while read -r file; do cp "$file" "$root/$file"; done
mkdir -p "$root/artifacts"
for dir in pkg/generated artifacts/crds; do
	rm -rf "${root:?}/$dir"
	cp -R "$dir" "$root/$dir"
done
