#!/usr/bin/env bash
# Builds a release in DIST (dist), for platforms such as linux/amd64.
#
#   hack/dist.sh OS/ARCH...           an archive for each, the image for those that it supports, the chart, and checksums
#   hack/dist.sh --image OS/ARCH...   only the image
#
# IMAGE names the image, and an empty one leaves it out. PUSH=1 also pushes it. The archives are named and laid out as
# GoReleaser's are.
set -euo pipefail
cd "$(dirname "$0")/.."

dist=${DIST:-dist}
version=${VERSION:-$(git describe --tags --always --dirty 2>/dev/null || echo devel)}
local_image=localhost/fleetlens:dev # the chart's default
image=${IMAGE-$local_image}
# The tests replace these, to build a stand-in, or from what they have already compiled. Git's state is left out of the
# program, so that a clone and an export of one commit give the same bytes.
program=${DIST_PROGRAM:-./cmd/fleetlens}
cgo=${DIST_CGO:-0}
read -r -a flags <<<"${DIST_FLAGS:--trimpath -buildvcs=false}"

refuse() {
	echo "$*" >&2
	exit 2
}

# build OS/ARCH compiles the program into the folder of that name in the stage.
build() {
	mkdir -p "$stage/$1"
	local file=fleetlens
	[[ $1 != windows/* ]] || file+=.exe
	CGO_ENABLED=$cgo GOOS=${1%/*} GOARCH=${1#*/} go build "${flags[@]}" -o "$stage/$1/$file" \
		-ldflags "-s -w -X fleetlens.io/fleetlens/internal/cli.release=$version" "$program"
}

pack_archive() {
	local archive=fleetlens_${version#v}_${1/\//_}
	find . -maxdepth 1 \( -name 'README*' -o -name 'LICENSE*' \) -exec cp {} "$stage/$1" \;
	cp "$notices" "$stage/$1"
	case $1 in
	windows/*) (cd "$stage/$1" && zip -q "$out/$archive.zip" -- *) ;;
	*) (cd "$stage/$1" && tar -czf "$out/$archive.tar.gz" -- *) ;;
	esac
}

# The image has the notices of its own platforms, so that its digest does not depend on what else is built.
pack_image() {
	local platform args=(--name "$image" --version "$version" --notices "$stage/image-notices.txt" --output "$out/fleetlens_${version#v}_image.tar")
	go run ./hack/notices "$program" "$@" >"$stage/image-notices.txt"
	for platform in "$@"; do
		args+=(--platform "$platform" --binary "$stage/$platform/fleetlens")
	done
	go -C hack/image run . "${args[@]}" --push="${PUSH:-0}"
}

# The packaged chart installs the image of the same release. Helm takes only a semantic version, so a build from an
# untagged commit keeps the chart's own.
pack_chart() {
	local args=(--app-version "$version" --destination "$out")
	[[ ! $version =~ ^v?[0-9]+\.[0-9]+\.[0-9]+([-+].+)?$ ]] || args+=(--version "${version#v}")
	cp -R artifacts/chart "$stage/chart"
	sed "s|^image: .*|image: ${image:-$local_image}|" artifacts/chart/values.yaml >"$stage/chart/values.yaml"
	hack/tools.sh helm
	.tools/bin/helm package "$stage/chart" "${args[@]}" >/dev/null
}

only_image=false
if [[ ${1:-} == --image ]]; then
	only_image=true
	shift
fi
(($# > 0)) || refuse "usage: $0 [--image] OS/ARCH..."
[[ $version =~ ^[A-Za-z0-9._+-]+$ ]] || refuse "VERSION=$version cannot be part of a file's name"
[[ -z $image || $image =~ ^([^/]+[.:][^/]+|localhost)/[a-z0-9._/-]+:[A-Za-z0-9._-]+$ ]] || refuse "IMAGE=$image is not REGISTRY/REPOSITORY:TAG"
[[ ${PUSH:-0} == [01] ]] || refuse "PUSH is 0 or 1, not $PUSH"
[[ ${PUSH:-0} == 0 || ${image:-$local_image} != "$local_image" ]] || refuse 'PUSH=1 needs IMAGE=REGISTRY/REPOSITORY:TAG'
[[ -n $image ]] || ! $only_image || refuse 'IMAGE is empty'
image_platforms=()
for platform in "$@"; do
	grep -qxF -- "$platform" <<<"$(go tool dist list)" || refuse "$platform is not in 'go tool dist list'"
	if [[ $platform == linux/amd64 || $platform == linux/arm64 ]]; then
		image_platforms+=("$platform")
	elif $only_image; then
		refuse "the image is for linux/amd64 and linux/arm64, not $platform"
	fi
done

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
out=$stage/out notices=$stage/THIRD_PARTY_NOTICES.txt
mkdir -p "$out" "$dist"

$only_image || go run ./hack/notices "$program" "$@" >"$notices"
for platform in "$@"; do
	build "$platform"
	$only_image || pack_archive "$platform"
done
if [[ -n $image ]] && ((${#image_platforms[@]} > 0)); then
	pack_image "${image_platforms[@]}"
fi
if ! $only_image; then
	pack_chart
	(cd "$out" && case $(uname) in
		Darwin) shasum -a 256 fleetlens* ;;
		*) sha256sum fleetlens* ;;
		esac >checksums.txt)
fi

for file in "$out"/*; do
	mv "$file" "$dist"
	echo "$dist/${file##*/}"
done
