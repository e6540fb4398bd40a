#!/usr/bin/env bash
# Builds an archive for each platform named, such as linux/amd64, and their checksums, in DIST (dist). The archives
# are named and laid out as GoReleaser's are.
set -euo pipefail
cd "$(dirname "$0")/.."

dist=${DIST:-dist}
version=${VERSION:-$(git describe --tags --always --dirty 2>/dev/null || echo devel)}
# The tests replace these, to build from what they have already compiled.
export CGO_ENABLED=${DIST_CGO:-0}
read -r -a flags <<<"${DIST_FLAGS:--trimpath}"

[ $# -gt 0 ] || { echo "usage: $0 OS/ARCH..." >&2; exit 2; }
for platform in "$@"; do
	grep -qxF -- "$platform" <<<"$(go tool dist list)" || { echo "$platform is not in 'go tool dist list'" >&2; exit 2; }
done

mkdir -p "$dist"
dist=$(cd "$dist" && pwd)
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

archives=()
for platform in "$@"; do
	os=${platform%/*} arch=${platform#*/}
	name=fleetlens_${version#v}_${os}_$arch
	mkdir -p "$stage/$name"
	GOOS=$os GOARCH=$arch go build "${flags[@]}" -o "$stage/$name/" \
		-ldflags "-s -w -X fleetlens.io/fleetlens/internal/cli.release=$version" ./cmd/fleetlens
	find . -maxdepth 1 \( -name 'README*' -o -name 'LICENSE*' \) -exec cp {} "$stage/$name" \;
	if [ "$os" = windows ]; then
		archive=$name.zip
		(cd "$stage/$name" && zip -q "../$archive" -- *)
	else
		archive=$name.tar.gz
		(cd "$stage/$name" && tar -czf "../$archive" -- *)
	fi
	mv "$stage/$archive" "$dist"
	archives+=("$archive")
	echo "$dist/$archive"
done

cd "$dist"
case $(uname) in
Darwin) shasum -a 256 "${archives[@]}" ;;
*) sha256sum "${archives[@]}" ;;
esac >checksums.txt
