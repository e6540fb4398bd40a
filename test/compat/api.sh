#!/usr/bin/env bash
# Fails if the Go API in pkg would break a program that was written against a release in testdata/api.
# With --record NAME it stores today's API there, as that of the release NAME.
set -euo pipefail

cd "$(dirname "$0")/../.."
hack/tools.sh apidiff
baselines=test/compat/testdata/api
packages=fleetlens.io/fleetlens/pkg

if [[ $# == 2 && $1 == --record ]]; then
	# Without -trimpath, the file would hold the paths of this machine.
	GOFLAGS="$(go env GOFLAGS) -trimpath" .tools/bin/apidiff -m -w "$baselines/$2.zip" "$packages"
	touch "$baselines/$2.accepted"
	exit
elif (($# > 0)); then
	echo "usage: $0 [--record NAME]" >&2
	exit 2
fi

for baseline in "$baselines"/*.zip; do
	if ! changes=$(.tools/bin/apidiff -m -incompatible "$baseline" "$packages"); then
		echo "apidiff cannot compare pkg with $baseline. If pkg compiles, Go may be too new for apidiff:" >&2
		echo "run go get -u tool in hack/tools/apidiff." >&2
		exit 1
	fi
	# grep exits with 1 when every change is accepted, and with 2 when it cannot read the patterns.
	broken=$(grep -vxE -e '' -f "${baseline%.zip}.accepted" <<<"$changes") || (($? == 1))
	if [[ -n $broken ]]; then
		printf 'These changes in pkg break programs written against %s:\n%s\n' "$baseline" "$broken" >&2
		exit 1
	fi
done
