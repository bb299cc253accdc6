#!/usr/bin/env bash
# The first process of a node's namespaces. It gives the node its own view of all that a kubelet and containerd write to.
# Usage: init.sh NAME FOLDER
set -euo pipefail
name=$1 folder=$2

echo "$name" >/proc/sys/kernel/hostname
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mount -t tmpfs tmpfs /run
for path in /var/lib /var/log; do
  mkdir -p "$folder$path"
  mount --bind "$folder$path" "$path"
done
mount --make-rshared /

# A kubelet changes these settings, which belong to the whole machine. Plain files with the values that it wants stand in for them.
mask() {
  local setting=/proc/sys/$1 copy
  [ -e "$setting" ] || return 0
  copy=$(mktemp -p /run)
  echo "$2" >"$copy"
  mount --bind "$copy" "$setting"
}
mask kernel/keys/root_maxbytes 25000000
mask kernel/keys/root_maxkeys 1000000
mask kernel/panic 10
mask kernel/panic_on_oops 1
mask vm/overcommit_memory 1
mask vm/panic_on_oom 0

ip link set lo up
echo 1 >/proc/sys/net/ipv4/ip_forward
echo "the node is up"

# While the shell waits, it reaps the containers' orphans.
sleep infinity &
wait
