#!/usr/bin/env bash
# Builds the dashboard from ui into internal/ui/dist, which is committed so that go install needs no Node.
#
#   hack/update-ui.sh             formats the source and builds
#   hack/update-ui.sh --verify    checks types and formatting, and that internal/ui/dist is current
#   hack/update-ui.sh --install   only installs the packages
set -euo pipefail
cd "$(dirname "$0")/../ui"

if ! cmp -s package-lock.json node_modules/.installed; then
	npm ci --ignore-scripts
	cp package-lock.json node_modules/.installed
fi

case ${1:-} in
--install) ;;
--verify)
	npm run --silent check
	built=$(mktemp -d)
	trap 'rm -rf "$built"' EXIT
	npm run --silent build -- --outDir "$built" --logLevel warn
	diff -rq "$built" ../internal/ui/dist || {
		echo 'internal/ui/dist is out of date: run make ui' >&2
		exit 1
	}
	;;
'')
	npm run --silent format -- --log-level warn
	npm run --silent build
	;;
*)
	echo "unknown argument $1: give --verify, --install or none" >&2
	exit 2
	;;
esac
