#!/usr/bin/env bash
# Poses as another machine of a farm, for the tests and the benchmarks. Run it as root under
# `unshare --mount --uts`; it prints "ready", and holds the namespaces until its input ends.
#
# usage: other_machine.sh SCRATCH [DIR...]
#
# It has another host name, other inodes in /usr, a few packages more and a few less, and another
# ld.so.cache. Each DIR stays where it is, but any user can reach it.
set -euo pipefail
scratch=$1
shift

echo other-machine >/proc/sys/kernel/hostname
mount -t tmpfs tmpfs "$scratch"
mkdir "$scratch"/{upper,work,kept}
mount -t overlay overlay -o "lowerdir=/usr,upperdir=$scratch/upper,workdir=$scratch/work" /usr

libraries=/usr/lib/$(uname -m)-linux-gnu
echo 'int unrelated;' | tee /usr/include/unrelated.h |
  gcc -shared -xc - -Wl,-soname,libunrelated.so.1 -o "$libraries/libunrelated.so.1"
install /bin/true /usr/bin/unrelated
rm -f /usr/bin/gdb /usr/include/jansson.h "$libraries"/libmicrohttpd.*
/sbin/ldconfig -i -X -C "$scratch/ld.so.cache"
mount --bind "$scratch/ld.so.cache" /etc/ld.so.cache

for dir; do
  closed=
  for ((up = 1; up < 64; up++)); do
    above=$(cut -d/ -f1-$((up + 1)) <<<"$dir")
    [[ $above != "$dir" ]] || break
    [[ $(stat -c %A "$above") == *[xt] ]] || { closed=$above; break; }
  done
  [[ $closed ]] || continue
  mount --bind "$dir" "$scratch/kept"
  mount -t tmpfs -o mode=755 tmpfs "$closed"
  mkdir -p "$dir"
  mount --bind "$scratch/kept" "$dir"
done
echo ready
cat >/dev/null
