#!/usr/bin/env bash
# Is the first process of a machine that runs a whole cluster, and ends if one of its programs does. It starts in new
# network, mount, UTS, IPC and PID namespaces, in a folder that has the cluster's keys and takes its logs.
#
#   node.sh NAME ADDRESS POD_CIDR SERVICE_CIDR REGISTRY
set -euo pipefail
name=$1 address=$2 pod_cidr=$3 service_cidr=$4 registry=$5
if (($$ != 1)); then
	echo "$0 would take over this machine: run make test-node instead" >&2
	exit 2
fi

if [[ -n ${LAB_CGROUPS:-} ]]; then
	while read -r cgroup; do
		mkdir "$cgroup/$name"
		echo $$ >"$cgroup/$name/cgroup.procs"
	done <<<"$LAB_CGROUPS"
	LAB_CGROUPS='' exec unshare --cgroup "$0" "$@"
fi

# A kubelet takes the machine for its own, so it gets its own copy of all that it writes to.
prepare_machine() {
	local hierarchies target type options setting
	hostname "$name"
	hierarchies=$(findmnt --raw --noheadings --types cgroup,cgroup2 --output TARGET,FSTYPE,FS-OPTIONS)
	umount --recursive /sys/fs/cgroup
	mount -t sysfs sysfs /sys
	[[ $hierarchies == '/sys/fs/cgroup cgroup2 '* ]] || mount -t tmpfs tmpfs /sys/fs/cgroup
	while read -r target type options; do
		[[ $target == /sys/fs/cgroup* ]] || continue
		mkdir -p "$target"
		mount -t "$type" -o "${options/,release_agent=+([^,])/}" "$type" "$target"
	done <<<"$hierarchies"
	if [[ -f /sys/fs/cgroup/cgroup.controllers ]]; then
		mkdir /sys/fs/cgroup/init
		echo $$ >/sys/fs/cgroup/init/cgroup.procs
		sed -E 's/[a-z_]+/+&/g' /sys/fs/cgroup/cgroup.controllers >/sys/fs/cgroup/cgroup.subtree_control
	fi

	mount -t tmpfs tmpfs /run
	mount -t tmpfs tmpfs /var/lib
	mkdir log
	mount --bind log /var/log
	# No namespace covers these settings. The kubelet leaves alone those that seem to have the value that it wants.
	for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
		kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
		target=$(mktemp -p /run)
		echo "${setting#*=}" >"$target"
		mount --bind "$target" "/proc/sys/${setting%=*}"
	done
	mount --make-rshared /
	echo 1 >/proc/sys/net/ipv4/ip_forward
}

configure() {
	mkdir -p cni "registries/$registry"
	echo "[host.'http://$registry']" >"registries/$registry/hosts.toml"
	cat >cni/pods.conflist <<-EOF
		{"cniVersion": "0.4.0", "name": "pods", "plugins": [
		  {"type": "bridge", "bridge": "pods", "isDefaultGateway": true, "ipMasq": true, "hairpinMode": true,
		   "ipam": {"type": "host-local", "subnet": "$pod_cidr"}},
		  {"type": "portmap", "capabilities": {"portMappings": true}}]}
	EOF
	cat >containerd.toml <<-EOF
		version = 2
		grpc.address = "$PWD/containerd.sock"
		plugins."io.containerd.internal.v1.opt".path = "/var/lib/containerd-opt"
		[plugins."io.containerd.grpc.v1.cri"]
		sandbox_image = "localhost/pause:lab"
		restrict_oom_score_adj = true
		disable_apparmor = true
		cni = {bin_dir = "/usr/lib/cni", conf_dir = "$PWD/cni"}
		registry.config_path = "$PWD/registries"
	EOF
	cat >kubelet.yaml <<-EOF
		apiVersion: kubelet.config.k8s.io/v1beta1
		kind: KubeletConfiguration
		authentication: {x509: {clientCAFile: $PWD/ca.crt}}
		containerRuntimeEndpoint: unix://$PWD/containerd.sock
		volumePluginDir: /var/lib/kubelet/volume-plugins
		resolvConf: ""
		cgroupsPerQOS: false
		enforceNodeAllocatable: []
		failSwapOn: false
		oomScoreAdj: 0
		localStorageCapacityIsolation: false
		evictionHard: {memory.available: 1Mi}
		featureGates: {KubeletInUserNamespace: true, KubeletCrashLoopBackOffMax: true}
		crashLoopBackOff: {maxContainerRestartPeriod: 2s}
	EOF
}

start() {
	"$@" >"$1.log" 2>&1 &
}

await() {
	until "$@" >/dev/null 2>&1; do
		sleep 0.5
	done
}

shopt -s extglob
prepare_machine
configure

start containerd --config=containerd.toml
start etcd --data-dir=/var/lib/etcd --unsafe-no-fsync --log-level=warn
start kube-apiserver --etcd-servers=http://127.0.0.1:2379 --advertise-address="$address" --service-cluster-ip-range="$service_cidr" \
	--tls-cert-file=serving.crt --tls-private-key-file=serving.key --client-ca-file=ca.crt \
	--authorization-mode=Node,RBAC --enable-admission-plugins=NodeRestriction \
	--service-account-issuer=https://kubernetes.default.svc --service-account-key-file=tokens.key --service-account-signing-key-file=tokens.key \
	--kubelet-client-certificate=admin.crt --kubelet-client-key=admin.key --kubelet-preferred-address-types=InternalIP \
	--proxy-client-cert-file=aggregator.crt --proxy-client-key-file=aggregator.key \
	--requestheader-client-ca-file=aggregator-ca.crt --requestheader-allowed-names=aggregator \
	--requestheader-username-headers=X-Remote-User --requestheader-group-headers=X-Remote-Group --requestheader-extra-headers-prefix=X-Remote-Extra-
await ctr --address=containerd.sock --namespace=k8s.io images import ../busybox.tar
await kubectl --kubeconfig=admin.kubeconfig --cache-dir=/run/kubectl get --raw=/readyz

start kube-controller-manager --kubeconfig=admin.kubeconfig --leader-elect=false --secure-port=0 --kube-api-qps=200 \
	--service-account-private-key-file=tokens.key --root-ca-file=ca.crt --flex-volume-plugin-dir=/var/lib/kubelet/volume-plugins
start kube-scheduler --kubeconfig=admin.kubeconfig --leader-elect=false --secure-port=0
start kubelet --kubeconfig=kubelet.kubeconfig --config=kubelet.yaml --node-ip="$address"
start kube-proxy --kubeconfig=admin.kubeconfig --cluster-cidr="$pod_cidr" --conntrack-max-per-core=0 --oom-score-adj=0

wait -n || true
echo "one of the programs has ended; these still run:" >&2
jobs -r >&2
exit 1
