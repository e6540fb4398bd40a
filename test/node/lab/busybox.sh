#!/usr/bin/env bash
# Writes busybox.tar in the current folder: an archive of the machine's busybox, as the image that the manual's examples
# name, and as the pods' sandbox.
#
#   busybox.sh NAME ARCHITECTURE
set -euo pipefail

stage=$(mktemp -d -p .)
mkdir -p "$stage"/root/{bin,tmp}
chmod 1777 "$stage/root/tmp"
cp "$(command -v busybox)" "$stage/root/bin"
for applet in $(busybox --list | grep -vx busybox); do
	ln -s busybox "$stage/root/bin/$applet"
done
tar -C "$stage/root" -cf "$stage/layer.tar" bin tmp
read -r digest _ < <(sha256sum "$stage/layer.tar")
cat >"$stage/config.json" <<-EOF
	{"os": "linux", "architecture": "$2", "config": {"Env": ["PATH=/bin"], "Cmd": ["sleep", "86400"]},
	 "rootfs": {"type": "layers", "diff_ids": ["sha256:$digest"]}}
EOF
echo "[{\"Config\": \"config.json\", \"Layers\": [\"layer.tar\"], \"RepoTags\": [\"$1\", \"localhost/pause:lab\"]}]" >"$stage/manifest.json"
tar -C "$stage" -cf busybox.tar manifest.json config.json layer.tar
rm -r "$stage"
