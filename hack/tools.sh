#!/usr/bin/env bash
# Provides the programs that development needs, in the ignored folder .tools. What is current is left alone.
#
#   hack/tools.sh apidiff | codegen | controllers | etcd | golangci-lint | helm | kubernetes | kubernetes-MINOR | node | opensearch | stern ...
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd -P)
tools=$root/.tools
default_minor=1.34 # test/harness.DefaultKubernetes and hack/tools/kubernetes/go.mod name it too
helm_version=4.2.0
opensearch_version=3.5.0
stern_version=1.33.0
setup_envtest=sigs.k8s.io/controller-runtime/tools/setup-envtest@release-0.22

say() { echo "tools: $*" >&2; }
have() { command -v "$1" >/dev/null; }

# build MODULE OUTPUT [PACKAGE [LDFLAGS]] builds one of the tools of hack/tools/MODULE, or all of them, unless OUTPUT
# was built from the same pins and Go.
build() {
	local module=$root/hack/tools/$1 name=${2%/} want
	local stamp=$tools/${name##*/}.stamp
	want=$({ cat "$module/go.mod" "$module/go.sum" && go env GOVERSION; } | cksum)
	if [[ -e $2 && -f $stamp && $(<"$stamp") == "$want" ]]; then
		return
	fi
	say "building ${name##*/}"
	go -C "$module" build -ldflags="-s -w ${4:-}" -o "$2" "${3:-tool}"
	echo "$want" >"$stamp"
}

conda() {
	local prefix=$tools/conda/$1
	say "installing $1 from conda-forge"
	shift
	rm -rf "$prefix"
	micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$@" >&2
}

# link FROM TO PROGRAM... makes programs of the folder FROM appear in the folder TO.
link() {
	local program
	mkdir -p "$2"
	for program in "${@:3}"; do
		if [[ ! -x $1/$program ]]; then
			say "$1 has no $program"
			exit 1
		fi
		ln -sf "$(cd "$1" && pwd -P)/$program" "$2/$program"
	done
}

# build_kubernetes TO PROGRAM... compiles programs of the default minor from the release's source, which go.sum has
# the checksum of. Kubernetes publishes no servers for macOS, but its source builds there too.
build_kubernetes() {
	local version package program ldflags=
	version=$(go -C "$root/hack/tools/kubernetes" list -m -f '{{.Version}}' k8s.io/kubernetes)
	for package in k8s.io/{client-go/pkg,component-base}/version; do # or the programs would call themselves v0.0.0
		ldflags+=" -X $package.gitVersion=$version -X $package.gitMajor=1 -X $package.gitMinor=${default_minor#1.}"
	done
	for program in "${@:2}"; do
		build kubernetes "$1/$program" "k8s.io/kubernetes/cmd/$program" "$ldflags"
	done
}

# kubernetes MINOR TO PROGRAM PROGRAM provides two programs of a Kubernetes release in the folder TO.
kubernetes() {
	local minor=$1 to=$2 first=$3 second=$4 from=$tools/conda/kubernetes-$1/bin
	if [[ -n ${KUBEBUILDER_ASSETS:-} && $minor == "$default_minor" && $first == kube-apiserver ]]; then
		from=$KUBEBUILDER_ASSETS
	elif [[ -x $to/$first && -x $to/$second ]]; then
		return
	elif [[ -x $from/$first && -x $from/$second ]]; then
		: # conda-forge's package has all four programs, and was installed for the other two
	elif have micromamba && conda "kubernetes-$minor" "kubernetes-server=$minor" "kubernetes-client=$minor"; then
		: # it fails on the platforms for which conda-forge has no servers
	elif [[ $minor == "$default_minor" ]]; then
		from=$tools/kubernetes-source
		build_kubernetes "$from" "$first" "$second"
	else
		from=$(go run "$setup_envtest" use "$minor.x" --bin-dir "$tools/envtest" --print path)
	fi
	link "$from" "$to" "$first" "$second"
}

etcd() {
	if [[ -n ${KUBEBUILDER_ASSETS:-} && -x $KUBEBUILDER_ASSETS/etcd ]]; then
		link "$KUBEBUILDER_ASSETS" "$tools/bin" etcd
		return
	fi
	if [[ -L $tools/bin/etcd ]]; then
		rm "$tools/bin/etcd"
	fi
	build etcd "$tools/bin/etcd"
}

helm() {
	if [[ -x $tools/bin/helm ]]; then
		return
	fi
	if have micromamba && conda helm "kubernetes-helm=$helm_version"; then
		ln -sf "$tools/conda/helm/bin/helm" "$tools/bin/helm"
	else
		say "building helm"
		GOBIN=$tools/bin go install "helm.sh/helm/v4/cmd/helm@v$helm_version"
	fi
}

stern() {
	if [[ -x $tools/bin/stern ]]; then
		return
	fi
	if have micromamba && conda stern "stern>=$stern_version"; then
		ln -sf "$tools/conda/stern/bin/stern" "$tools/bin/stern"
	else
		say "building stern"
		GOBIN=$tools/bin go install "github.com/stern/stern@v$stern_version"
	fi
}

node() {
	local from=$tools/conda/node/bin
	if [[ ! -x $from/kubelet ]]; then
		if ! have micromamba; then
			say "kubelet and kube-proxy come from conda-forge: install micromamba"
			exit 1
		fi
		conda node "kubernetes-node=$default_minor"
	fi
	link "$from" "$tools/bin" kubelet kube-proxy
}

opensearch() {
	if [[ -f $tools/conda/opensearch/libexec/opensearch/agent/opensearch-agent.jar ]]; then
		return
	fi
	if ! have micromamba; then
		say "OpenSearch and its Java come from conda-forge: install micromamba"
		exit 1
	fi
	conda opensearch "opensearch=$opensearch_version"
}

mkdir -p "$tools/bin"
if (($# == 0)); then
	set -- kubernetes etcd
fi
for tool in "$@"; do
	case $tool in
	codegen) build codegen "$tools/codegen/" ;;
	apidiff | golangci-lint) build "$tool" "$tools/bin/$tool" ;;
	etcd | helm | node | opensearch | stern) "$tool" ;;
	controllers) kubernetes "$default_minor" "$tools/bin" kube-scheduler kube-controller-manager ;;
	kubernetes) kubernetes "$default_minor" "$tools/kubernetes-$default_minor" kube-apiserver kubectl ;;
	kubernetes-1.*) kubernetes "${tool#kubernetes-}" "$tools/$tool" kube-apiserver kubectl ;;
	*)
		say "unknown tool $tool: name apidiff, codegen, controllers, etcd, golangci-lint, helm, kubernetes, kubernetes-MINOR, node, opensearch or stern"
		exit 2
		;;
	esac
done
