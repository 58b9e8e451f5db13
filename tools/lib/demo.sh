#!/usr/bin/env bash
# The steps of tools/demo, with Kiln on PATH.
#
# usage: demo.sh SCRATCH [FLAG_FOR_CMAKE...]
set -euo pipefail
scratch=$1
die() { echo "kiln: $*" >&2; exit 1; }

cp -r /usr/src/googletest "$scratch/googletest"
cd "$scratch/googletest"

quietly() { "$@" >"$scratch/log" 2>&1 || { cat "$scratch/log" >&2; die "failed: $*"; }; }

# clean_build LABEL COMMAND...: shows its stderr and its time, and leaves the objects' digests in
# $scratch/LABEL.
clean_build() {
  quietly ninja -C build clean
  printf '\n$ %s    # %s\n' "${*:2}" "$1"
  local start=${EPOCHREALTIME/[.,]/}
  "${@:2}" >"$scratch/log" || { cat "$scratch/log" >&2; die "failed: ${*:2}"; }
  local ms=$(((${EPOCHREALTIME/[.,]/} - start) / 1000))
  times+=$(printf '%-5s build %4d.%03d s' "$1" $((ms / 1000)) $((ms % 1000)))$'\n'
  find build -name '*.o' -not -path 'build/CMakeFiles/*' -exec sha256sum {} + | sort >"$scratch/$1"
}

echo
echo "Configuring googletest with CMake and Ninja, without Kiln"
quietly cmake -B build -G Ninja -DCMAKE_BUILD_TYPE=Debug "${@:2}"
times=
clean_build cold kiln build -- ninja -C build
clean_build warm kiln build -- ninja -C build
printf '\n$ kiln cache stats\n'
kiln cache stats
clean_build bare ninja -C build
printf '\n%s\n' "$times"

objects=$(wc -l <"$scratch/bare")
hits=$(kiln trace build --json | /usr/bin/python3 -c 'import json, sys
rows = json.load(sys.stdin)["commands"]
print(sum((row["action"], row["outcome"]) == ("ACTION_COMPILE", "OUTCOME_HIT") for row in rows))')
((objects > 0 && hits == objects)) || die "only $hits of $objects warm compiles hit"
for label in cold warm; do
  diff "$scratch/bare" "$scratch/$label" >&2 || die "the $label build's objects differ from the bare ones"
done
echo "All $objects warm compiles hit, and every object equals the bare compiler's byte for byte."
