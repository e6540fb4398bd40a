#!/usr/bin/env bash
# Provides the programs that development needs, in the ignored folder .tools. What is current is left alone.
#
#   hack/tools.sh codegen | controllers | etcd | golangci-lint | helm | kubernetes | kubernetes-MINOR | opensearch ...
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd -P)
tools=$root/.tools
default_minor=1.34 # test/harness.DefaultKubernetes names it too
helm_version=4.2.0
opensearch_version=3.5.0
setup_envtest=sigs.k8s.io/controller-runtime/tools/setup-envtest@release-0.22

say() { echo "tools: $*" >&2; }
have() { command -v "$1" >/dev/null; }

# build MODULE OUTPUT builds the tools of hack/tools/MODULE, unless they were built from the same pins and Go.
build() {
	local module=$root/hack/tools/$1 stamp=$tools/$1.stamp want
	want=$({ cat "$module/go.mod" "$module/go.sum" && go env GOVERSION; } | cksum)
	if [[ -e $2 && -f $stamp && $(<"$stamp") == "$want" ]]; then
		return
	fi
	say "building $1"
	go -C "$module" build -ldflags='-s -w' -o "$2" tool
	echo "$want" >"$stamp"
}

conda() {
	local prefix=$tools/conda/$1
	shift
	rm -rf "$prefix"
	micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$@" >&2
}

kubernetes() {
	local minor=$1 dir=$tools/kubernetes-$1 from
	if [[ -n ${KUBEBUILDER_ASSETS:-} && $minor == "$default_minor" ]]; then
		from=$KUBEBUILDER_ASSETS
	elif [[ -x $dir/kube-apiserver && -x $dir/kubectl ]]; then
		return
	else
		say "installing Kubernetes $minor"
		# conda-forge has no kube-apiserver for some platforms.
		if have micromamba && conda "kubernetes-$minor" "kubernetes-server=$minor" "kubernetes-client=$minor"; then
			from=$tools/conda/kubernetes-$minor/bin
		else
			from=$(go run "$setup_envtest" use "$minor.x" --bin-dir "$tools/envtest" --print path)
		fi
	fi
	mkdir -p "$dir"
	for program in kube-apiserver kubectl; do
		if [[ ! -x $from/$program ]]; then
			say "$from has no $program"
			exit 1
		fi
		ln -sf "$(cd "$from" && pwd -P)/$program" "$dir/$program"
	done
}

# controllers provides kube-scheduler and kube-controller-manager, which setup-envtest lacks.
controllers() {
	local from=$tools/conda/kubernetes-$default_minor/bin
	if [[ -x $tools/bin/kube-scheduler && -x $tools/bin/kube-controller-manager ]]; then
		return
	fi
	rm -f "$tools/bin/kube-scheduler" "$tools/bin/kube-controller-manager"
	if [[ ! -x $from/kube-scheduler ]]; then
		if ! have micromamba; then
			say "kube-scheduler and kube-controller-manager come from conda-forge: install micromamba, or put them in $tools/bin"
			exit 1
		fi
		say "installing kube-scheduler and kube-controller-manager $default_minor"
		conda controllers "kubernetes-server=$default_minor"
		from=$tools/conda/controllers/bin
	fi
	ln -s "$from/kube-scheduler" "$from/kube-controller-manager" "$tools/bin"
}

etcd() {
	if [[ -n ${KUBEBUILDER_ASSETS:-} && -x $KUBEBUILDER_ASSETS/etcd ]]; then
		ln -sf "$(cd "$KUBEBUILDER_ASSETS" && pwd -P)/etcd" "$tools/bin/etcd"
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
	say "installing Helm $helm_version"
	if have micromamba && conda helm "kubernetes-helm=$helm_version"; then
		ln -sf "$tools/conda/helm/bin/helm" "$tools/bin/helm"
	else
		GOBIN=$tools/bin go install "helm.sh/helm/v4/cmd/helm@v$helm_version"
	fi
}

opensearch() {
	if [[ -f $tools/conda/opensearch/libexec/opensearch/agent/opensearch-agent.jar ]]; then
		return
	fi
	if ! have micromamba; then
		say "OpenSearch and its Java come from conda-forge: install micromamba"
		exit 1
	fi
	say "installing OpenSearch $opensearch_version"
	conda opensearch "opensearch=$opensearch_version"
}

mkdir -p "$tools/bin"
if (($# == 0)); then
	set -- kubernetes etcd
fi
for tool in "$@"; do
	case $tool in
	codegen) build codegen "$tools/codegen/" ;;
	golangci-lint) build golangci-lint "$tools/bin/golangci-lint" ;;
	controllers) controllers ;;
	etcd) etcd ;;
	helm) helm ;;
	opensearch) opensearch ;;
	kubernetes) kubernetes "$default_minor" ;;
	kubernetes-1.*) kubernetes "${tool#kubernetes-}" ;;
	*)
		say "unknown tool $tool: name codegen, controllers, etcd, golangci-lint, helm, kubernetes, kubernetes-MINOR or opensearch"
		exit 2
		;;
	esac
done
