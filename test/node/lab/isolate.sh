#!/usr/bin/env bash
# Runs a command in namespaces of its own, with no route out. Whatever it starts ends with it.
#
#   isolate.sh COMMAND...
#
# LAB_CGROUPS gives the command an empty cgroup in each hierarchy, a folder a line. They lie below the caller's, so that
# the caller's limits hold for the containers too.
set -euo pipefail

if [[ -f /sys/fs/cgroup/cgroup.controllers ]]; then
	# With cgroup v2 only a cgroup without processes can pass controllers on, so this asks systemd for one, and steps aside.
	[[ -n ${LAB_SCOPE:-} ]] || LAB_SCOPE=1 exec systemd-run --quiet --scope --property=Delegate=yes "$0" "$@"
	scope=/sys/fs/cgroup$(cut -d: -f3- /proc/self/cgroup)
	mkdir "$scope/init"
	echo $$ >"$scope/init/cgroup.procs"
	sed -E 's/[a-z_]+/+&/g' "$scope/cgroup.controllers" >"$scope/cgroup.subtree_control"
	cgroups=("$scope") # systemd removes it
else
	cgroups=()
	# After a signal the command still runs, and its cgroups empty only a while after it is killed.
	remove_cgroups() {
		local cgroup deadline=$((SECONDS + 30))
		trap '' INT TERM
		jobs -rp | xargs --no-run-if-empty kill -KILL 2>/dev/null || true
		for cgroup in "${cgroups[@]}"; do
			until find "$cgroup" -depth -type d -exec rmdir {} + 2>/dev/null; do
				((SECONDS < deadline)) || { echo "cannot remove $cgroup" >&2 && break; }
				sleep 0.1
			done
		done
	}
	trap remove_cgroups EXIT
	while IFS=: read -r _ controllers path; do
		filter=(--types cgroup --options "${controllers%%,*}")
		[[ -n $controllers ]] || filter=(--types cgroup2)
		mount=$(findmnt --noheadings --first-only --output TARGET "${filter[@]}") || continue
		cgroup=$(mktemp -d "$mount${path%/}/fleetlens-lab-XXXXXX")
		cgroups+=("$cgroup")
		if [[ $controllers == *cpuset* ]]; then # a new cpuset has no processors, and so takes no process
			cat "$cgroup/../cpuset.cpus" >"$cgroup/cpuset.cpus"
			cat "$cgroup/../cpuset.mems" >"$cgroup/cpuset.mems"
			echo 1 >"$cgroup/cgroup.clone_children"
		fi
	done </proc/self/cgroup
fi

LAB_CGROUPS=$(printf '%s\n' "${cgroups[@]}") setpriv --pdeathsig KILL \
	unshare --net --mount --pid --kill-child --mount-proc \
	bash -ec 'mount -t tmpfs tmpfs /run; ip link set lo up; "$@"; exit' isolate "$@" &
wait $!
