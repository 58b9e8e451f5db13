# shellcheck shell=bash
# Finds or installs what the scripts in tools/ need. They source this file and call `setup`.
#
# What Debian packages comes from Debian. Each other program comes from conda-forge where micromamba
# or conda exists, and in one other way where neither does.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
# Programs that Debian does not package go here, outside the checkout.
TOOLS=${KILN_TOOLS_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/kiln-tools}
BAZEL_VERSION=$(<"$ROOT/.bazelversion")
BAZEL=()
UI=$ROOT/services/gateway/ui
# For the tests. They are always set, since Bazel analyzes everything anew when they change.
export KILN_TEST_NODE_MODULES=$UI/node_modules KILN_TEST_TOOLS=$TOOLS/bin KILN_TEST_FULL=${KILN_TEST_FULL-}
export KILN_TEST_MACHINE=
CONDA=$(command -v micromamba || command -v conda || true)
MISSING=()
CRATES=/usr/share/cargo/registry

# PACKAGE:PROOF, where the proof is a command or a file that the package provides. Elsewhere than
# on Debian 12 the proofs tell what is missing.
declare -A PACKAGES=(
  [build]="gcc:/usr/bin/gcc g++:g++ bazel-skylib:/usr/share/bazel/tools/skylib/BUILD
    musl-dev:/usr/lib/$(uname -m)-linux-musl/musl-gcc.specs libgrpc-dev:/usr/include/grpc/grpc.h
    grpc-proto:/usr/share/grpc-proto/grpc/health/v1/health.proto protobuf-compiler:/usr/bin/protoc
    protobuf-c-compiler:/usr/bin/protoc-gen-c libprotobuf-c-dev:/usr/include/protobuf-c/protobuf-c.h
    libssl-dev:/usr/include/openssl/evp.h libjansson-dev:/usr/include/jansson.h
    libxxhash-dev:/usr/include/xxhash.h uthash-dev:/usr/include/uthash.h python3:/usr/bin/python3
    libzstd-dev:/usr/include/zstd.h libcurl4-openssl-dev:curl-config
    libdw-dev:/usr/include/elfutils/libdw.h libiberty-dev:/usr/include/libiberty/demangle.h
    zlib1g-dev:/usr/include/zlib.h libbpf-dev:/usr/include/bpf/libbpf.h clang:/usr/bin/clang
    libzydis-dev:/usr/include/Zydis/Zydis.h libunwind-dev:/usr/include/x86_64-linux-gnu/libunwind-x86_64.h
    libvulkan-dev:/usr/include/vulkan/vulkan.h spirv-headers:/usr/include/spirv/unified1/spirv.h
    spirv-tools:/usr/include/spirv-tools/libspirv.h libmicrohttpd-dev:/usr/include/microhttpd.h
    libgnutls28-dev:/usr/include/gnutls/gnutls.h libyaml-dev:/usr/include/yaml.h
    python3-protobuf:python:google.protobuf curl:curl ca-certificates:/etc/ssl"
  [demo]="cmake:cmake ninja-build:ninja googletest:/usr/src/googletest/CMakeLists.txt"
  [test]="libgtest-dev:/usr/include/gtest/gtest.h clang-format:clang-format
    clang-tidy:clang-tidy shellcheck:shellcheck black:python:black flake8:python:flake8
    mypy:python:mypy
    scons:scons python3-pytest:python:pytest python3-grpcio:python:grpc make:make git:git strace:strace
    xfsprogs:/sbin/mkfs.xfs mount:mount lld:ld.lld mold:mold meson:meson gdb:gdb
    python3-zstandard:python:zstandard openssl:openssl automake:automake libtool:libtoolize
    protobuf-compiler-grpc:grpc_python_plugin zip:zip bzip2:bzip2 xz-utils:xz
    btrfs-progs:/sbin/mkfs.btrfs squashfs-tools:mksquashfs gcc-11:gcc-11 gfortran:gfortran valgrind:valgrind
    qemu-user:qemu-aarch64 gcc-aarch64-linux-gnu:aarch64-linux-gnu-gcc
    libc6-dev-arm64-cross:/usr/aarch64-linux-gnu/lib/libc.so libc6-i386:/lib/ld-linux.so.2 fakeroot:fakeroot
    bison:bison flex:flex m4:m4 time:/usr/bin/time python3-yaml:python:yaml"
  [rust]="librust-clap-dev:$CRATES librust-clap-derive-dev:$CRATES librust-serde-json-dev:$CRATES
    librust-regex+default-dev:$CRATES"
  [rust_toolchain]="rustc-web:/usr/bin/rustc cargo-web:/usr/bin/cargo rust-web-clippy:/usr/bin/cargo-clippy"
  [trace]="llvm:llvm-xray libclang-rt-14-dev:/usr/lib/llvm-14/lib/clang linux-perf:perf dwz:dwz"
  [heap]="heaptrack:heaptrack libjemalloc-dev:/usr/include/jemalloc/jemalloc.h"
  [heap_test]="libtcmalloc-minimal4:/usr/lib/x86_64-linux-gnu/libtcmalloc_minimal.so.4
    libmimalloc2.0:/usr/lib/x86_64-linux-gnu/libmimalloc.so.2 golang-1.19-go:/usr/lib/go-1.19"
  [node]="nodejs:node npm:npm"
  [browser]="chromium-headless-shell:chromium fonts-dejavu-core:/usr/share/fonts python3-grpcio:python:grpc"
  [package]="dpkg-dev:dpkg-shlibdeps patchelf:patchelf libegl1:/usr/lib/x86_64-linux-gnu/libEGL.so.1
    libxext6:/usr/lib/x86_64-linux-gnu/libXext.so.6"
  [package_test]="man-db:man bash-completion:/usr/share/bash-completion/bash_completion"
  [cluster]="runc:runc umoci:umoci dnsmasq-base:/usr/sbin/dnsmasq iproute2:ip openssl:openssl git:git
    golang-github-containers-common:/usr/share/containers/seccomp.json python3-yaml:python:yaml
    libnss-wrapper:/usr/lib/x86_64-linux-gnu/libnss_wrapper.so
    python3-typeshed:/usr/lib/python3/dist-packages/yaml-stubs python3-grpcio:python:grpc make:make"
  [heap_bench]="time:/usr/bin/time"
  [gpu]="libgtest-dev:/usr/include/gtest/gtest.h glslang-tools:glslangValidator
    mesa-vulkan-drivers:/usr/share/vulkan/icd.d
    vulkan-validationlayers:/usr/share/vulkan/explicit_layer.d/VkLayer_khronos_validation.json"
  [full]="clang-19:clang++-19 lintian:lintian systemd:systemd-analyze"
  [trace_bench]="python3.11-dbg:/usr/bin/python3.11d python3-grpcio:python:grpc"
  [fresh]="debootstrap:/usr/sbin/debootstrap git:git"
  [bench]=""
  [cuda]=""
  [farm]=""
  [locale]="locales:/usr/share/i18n/locales/en_US"
)

say() { echo "kiln: $*" >&2; }
die() { say "$@"; exit 1; }
have() { command -v "$1" >/dev/null; }

is_debian_12() {
  # shellcheck source=/dev/null
  [[ -r /etc/os-release && $(. /etc/os-release && echo "${ID-} ${VERSION_ID-}") == "debian 12" ]]
}

is_provided() {
  case $1 in
    python:*) /usr/bin/python3 -c "import ${1#python:}" 2>/dev/null ;;
    /*) [[ -e $1 ]] ;;
    *) have "$1" ;;
  esac
}

# Each line has the name and the version of an installed package.
list_packages() {
  local status package
  dpkg-query -Wf '${db:Status-Status} ${Package} ${Version}\n' | while read -r status package; do
    [[ $status != installed ]] || echo "$package"
  done
}

apt_as_root() {
  local root=()
  ((EUID == 0)) || root=(sudo)
  "${root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 "$@" >&2
}

apt_install() {
  ((EUID == 0)) || have sudo || die "install these packages as root, then try again: $*"
  say "installing $*"
  apt_as_root update || say "apt-get update failed; trying the package lists as they are"
  apt_as_root install -y --no-install-recommends "$@" ||
    die "apt-get failed; install these packages, then try again: $*"
}

need_packages() {
  local group entry installed='' wanted=()
  ! is_debian_12 || installed=$'\n'$(list_packages)
  for group in "$@"; do
    for entry in ${PACKAGES[$group]}; do
      if [[ $installed ]]; then
        [[ $installed == *$'\n'"${entry%%:*} "* ]] || wanted+=("${entry%%:*}")
      else
        is_provided "${entry#*:}" || MISSING+=("${entry#*:} (Debian's ${entry%%:*})")
      fi
    done
  done
  ((${#wanted[@]} == 0)) || apt_install "${wanted[@]}"
}

# conda_install PREFIX SPEC...
conda_install() {
  local prefix=$1
  shift
  [[ ! -e $prefix/.complete ]] || return 0
  say "installing $* from conda-forge"
  rm -rf "$prefix"
  "$CONDA" create -q -y -p "$prefix" --override-channels -c conda-forge "$@" >&2 ||
    die "could not install $* from conda-forge"
  touch "$prefix/.complete"
}

# download URL SHA256 FILE: FILE appears only if its checksum is right.
download() {
  say "downloading $1"
  mkdir -p "$(dirname "$3")"
  curl -fsSL --retry 3 -o "$3.part" "$1" || return 1
  if [[ $(sha256sum <"$3.part") != "$2  -" ]]; then
    rm -f "$3.part"
    die "$1 does not have the checksum $2"
  fi
  chmod +x "$3.part"
  mv "$3.part" "$3"
}

# download_listed RELEASE_URL CHECKSUM_LIST NAME FILE: checks against the release's own list.
download_listed() {
  local sum
  sum=$(curl -fsSL --retry 3 "$1/$2" | awk -v name="$3" '$2 == name { print $1 }') &&
    download "$1/$3" "$sum" "$4"
}

# download_release NAME FILE: the makers' own build.
download_release() {
  local github=https://github.com
  case $1-$(uname -m) in
    bazel-x86_64)
      download "$github/bazelbuild/bazel/releases/download/7.7.1/bazel-7.7.1-linux-x86_64" \
        115a1b62be95f29e5821d4dddffba1b058905a48019b499919c285e7f708d5e2 "$2" ;;
    bazel-aarch64)
      download "$github/bazelbuild/bazel/releases/download/7.7.1/bazel-7.7.1-linux-arm64" \
        71df04ec724f1b577f1f47ec9a6b81d13f39683f6c3215cacf45fdaf40b2c5c1 "$2" ;;
    buildifier-x86_64)
      download "$github/bazelbuild/buildtools/releases/download/v8.5.1/buildifier-linux-amd64" \
        887377fc64d23a850f4d18a077b5db05b19913f4b99b270d193f3c7334b5a9a7 "$2" ;;
    buf-*)
      download_listed "$github/bufbuild/buf/releases/download/v1.66.0" sha256.txt \
        "buf-Linux-$(uname -m)" "$2" ;;
    grpcurl-x86_64)
      download_listed "$github/fullstorydev/grpcurl/releases/download/v1.9.3" \
        grpcurl_1.9.3_checksums.txt grpcurl_1.9.3_linux_x86_64.tar.gz "$2.tar.gz" &&
        tar -xzf "$2.tar.gz" -C "$(dirname "$2")" grpcurl ;;
    *) return 1 ;;
  esac
}

link_program() {
  rm -f "$TOOLS/bin/${1##*/}.unavailable"
  ln -sfn "$1" "$TOOLS/bin/${1##*/}"
}

# need_program NAME VERSION: puts it in $TOOLS/bin. Without conda it is its makers' release.
need_program() {
  local prefix=$TOOLS/$1-$2
  if [[ $CONDA ]]; then
    conda_install "$prefix" "$1=$2"
  elif [[ ! -x $prefix/bin/$1 ]] && ! download_release "$1" "$prefix/bin/$1"; then
    MISSING+=("$1 $2 (on conda-forge: install micromamba, or put it at $prefix/bin/$1)")
    return
  fi
  link_program "$prefix/bin/$1"
}

# The user has to provide this program. Until then, a mark lets the tests that need it be skipped.
leave_to_user() {
  if [[ -x $TOOLS/bin/$1 ]]; then
    rm -f "$TOOLS/bin/$1.unavailable"
  else
    say "what needs $1 is skipped: $2, or put it in $TOOLS/bin"
    touch "$TOOLS/bin/$1.unavailable"
  fi
}

# want_programs DIRECTORY 'NAME...' SPEC...: for programs of which only conda-forge has a build
# that suits.
want_programs() {
  local name
  [[ -z $CONDA ]] || conda_install "$TOOLS/$1" "${@:3}"
  for name in $2; do
    if [[ $CONDA ]]; then
      link_program "$TOOLS/$1/bin/$name"
    else
      leave_to_user "$name" "install micromamba"
    fi
  done
}

# Compilers and a CMake that are newer than Debian's, for machine.py's `toolchain`.
want_toolchains() {
  local directory=$TOOLS/toolchains
  if [[ -z $CONDA ]]; then
    say "the tests of newer toolchains are skipped: install micromamba"
    touch "$TOOLS/bin/toolchains.unavailable"
    return
  fi
  rm -f "$TOOLS/bin/toolchains.unavailable"
  conda_install "$directory/gcc-14" gxx=14
  conda_install "$directory/gcc-15" gxx=15
  conda_install "$directory/gcc-16-clang-23" gxx=16 clangxx=23 cmake=4.4
  ln -sfn gcc-16-clang-23 "$directory/newest"
  need_cuda
}

# NVIDIA's compiler, which needs no GPU. It uses Debian's gcc for the host.
need_cuda() {
  if [[ $CONDA ]]; then
    conda_install "$TOOLS/toolchains/cuda" cuda-nvcc-impl=13.2
  else
    MISSING+=("nvcc 13.2 (on conda-forge: install micromamba)")
  fi
}

# It is taken out of Debian's package, since installing that would start a Prometheus server.
want_promtool() {
  local scratch=$TOOLS/prometheus-package
  if [[ -x $TOOLS/bin/promtool ]] || ! is_debian_12; then
    leave_to_user promtool "use Debian 12"
    return
  fi
  say "unpacking promtool from Debian's prometheus"
  rm -rf "$scratch" && mkdir -p "$scratch"
  (cd "$scratch" && { apt-get -qq download prometheus || { apt_as_root update && apt-get -qq download prometheus; }; }) ||
    die "apt-get could not download prometheus; put its promtool in $TOOLS/bin, then try again"
  dpkg-deb --extract "$scratch"/*.deb "$scratch"
  mv -f "$scratch/usr/bin/promtool" "$TOOLS/bin/promtool"
  rm -rf "$scratch"
}

# What checks the web UI, drives a browser and runs the example client.
need_node_modules() {
  local stamp=$UI/node_modules/.kiln-lock
  if ! cmp -s "$UI/package-lock.json" "$stamp"; then
    say "installing the web UI's npm packages"
    (cd "$UI" && npm ci --ignore-scripts --prefer-offline --no-audit >&2)
    cp "$UI/package-lock.json" "$stamp"
  fi
}

# For tests and benchmarks that run Bazel themselves.
write_pinned_bazel() {
  local file=$TOOLS/bin/pinned-bazel
  printf '#!/bin/bash\nexec %s"$@"\n' "$(printf '%q ' "${BAZEL[@]}")" >"$file.$$"
  chmod +x "$file.$$"
  mv "$file.$$" "$file"
}

# Links $TOOLS/rust to a toolchain with cargo and clippy. Without conda it is Debian's newer one.
need_rust() {
  local sysroot=/usr
  if [[ $CONDA ]]; then
    sysroot=$TOOLS/rust-1.96
    conda_install "$sysroot" rust=1.96
  else
    need_packages rust_toolchain
  fi
  ln -sfn "$sysroot" "$TOOLS/rust"
}

need_bazel() {
  local prefix=$TOOLS/bazel-$BAZEL_VERSION
  if [[ $CONDA ]]; then
    conda_install "$prefix" "bazel=$BAZEL_VERSION" openjdk=21
    # conda-forge's `bazel` is a script that splits arguments at spaces, so call what it calls.
    BAZEL=(env "JAVA_HOME=$prefix/lib/jvm" "$prefix/bin/bazel-real" "--output_user_root=$prefix/share/bazel")
  elif [[ -x $prefix.release ]] || download_release bazel "$prefix.release"; then
    BAZEL=("$prefix.release")
  else
    MISSING+=("Bazel $BAZEL_VERSION (on conda-forge: install micromamba, or put it at $prefix.release)")
  fi
}

# Bazel keeps paths as Latin-1, and its server crashes on an accent unless that locale exists.
need_latin1_for_accents() {
  local LC_ALL=C locale=$TOOLS/locale/en_US.ISO-8859-1
  [[ $ROOT$TOOLS$HOME == *[^\ -~]* ]] || return 0
  need_packages locale
  stop_if_missing
  mkdir -p "$TOOLS/locale"
  [[ -e $locale/LC_CTYPE ]] || localedef -i en_US -f ISO-8859-1 "$locale"
  BAZEL=(env "LOCPATH=$TOOLS/locale" "${BAZEL[@]}")
}

stop_if_missing() {
  ((${#MISSING[@]} > 0)) || return 0
  say "please install what is missing:"
  printf '  %s\n' "${MISSING[@]}" >&2
  exit 1
}

digest() { sha256sum | cut -c1-32; }

# Changes with the system's compilers, headers and libraries, which Bazel does not watch.
describe_system() {
  if is_debian_12; then
    list_packages
  else
    find /usr/{bin,include,lib,lib64} -maxdepth 2 -printf '%p %s %T@\n' 2>/dev/null | sort || true
  fi
}

# Changes with all else that a test can depend on outside the checkout.
describe_machine() {
  uname -srvm
  id -u
  nproc
  grep CapEff /proc/self/status
  node --version
  cat "$UI/package-lock.json"
  find "$TOOLS/bin" "$TOOLS/rust" "$TOOLS/toolchains" -maxdepth 1 ! -type d -printf '%f %l %s\n' 2>/dev/null | sort || true
}

# Lets all checkouts share built files and test results, for as long as the system stays the same.
configure_caches() {
  local system file=$ROOT/setup.bazelrc
  system=$(describe_system | digest)
  KILN_TEST_MACHINE=$system-$(describe_machine | digest)
  cat >"$file.$$" <<END
# tools/lib/setup.sh writes this file. Put your own settings in user.bazelrc.
build --disk_cache="$TOOLS/bazel-cache"
build --remote_default_exec_properties=system=$system
END
  mv "$file.$$" "$file"
}

# need_programs GROUP...: those that Debian does not package.
need_programs() {
  mkdir -p "$TOOLS/bin"
  need_bazel
  if [[ " $* " == *" test "* ]]; then
    need_program buildifier 8.5.1
    need_program buf 1.66.0
    need_program grpcurl 1.9.3
    stop_if_missing
    # Debian's would be on PATH, where Meson would put it into every build.
    want_programs ccache-4.14 ccache ccache=4.14
    want_programs sccache-0.11.0 sccache sccache=0.11.0
    want_programs actionlint-1.7.12 actionlint actionlint=1.7.12
    want_programs check-jsonschema-0.35.0 check-jsonschema check-jsonschema=0.35.0
  fi
  if [[ " $* " == *" cluster "* ]]; then
    want_programs kubernetes-1.34.3 "kubectl kube-apiserver etcd" kubernetes-{server,client}=1.34.3 etcd=3.4.16
  fi
  [[ " $* " != *" rust "* ]] || need_rust
  [[ " $* " != *" full "* ]] || want_toolchains
  [[ " $* " != *" cuda "* ]] || need_cuda
  if [[ " $* " == *" bench "* ]]; then
    need_program ccache 4.14
    need_program sccache 0.11.0
  fi
  stop_if_missing
  # Version 4.18 holds writes back for its first 15 seconds, and leaves sockets in /tmp.
  [[ " $* " != *" farm "* ]] || want_programs seaweedfs-4.09 weed seaweedfs=4.09
}

# conda needs none of Debian's packages, so on a new machine it works beside apt.
install_side_by_side() {
  # Neither uses the pipe. Unlike jobs in the background, both end on Ctrl-C.
  need_programs "$@" >&2 | need_packages "$@"
}

# setup build [GROUP...]: Bazel, and what the named groups of PACKAGES need.
setup() {
  if [[ $CONDA && ! -e $TOOLS/bin ]] && is_debian_12; then install_side_by_side "$@"; fi
  need_packages "$@"
  # Another maker's Node.js does as well, and Debian's packages would conflict with it.
  { have node && have npm; } || need_packages node
  stop_if_missing
  need_programs "$@"
  need_latin1_for_accents
  [[ " $* " != *" test "* ]] || want_promtool
  [[ ! " $* " =~ \ (test|browser|package)\  ]] || need_node_modules
  [[ " $* " != *" farm "* ]] || write_pinned_bazel
  configure_caches
}

bazel() { (cd "$ROOT" && "${BAZEL[@]}" "$@"); }
