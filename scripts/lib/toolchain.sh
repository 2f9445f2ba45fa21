# shellcheck shell=bash
# The compilers and LLVM runtimes that the demo, tests and benchmarks use. Source it from bash.
#
# Debian's libomp-N packages conflict with each other, so they are unpacked, not installed:
#
#   $OMPRTL_TOOLCHAIN/llvm-N/lib        libomp, libomptarget, its plugins and device runtime
#   $OMPRTL_TOOLCHAIN/llvm-N/include    omp.h; OMPKinds.def and OMPGridValues.h; offload/ for 22
#   $OMPRTL_TOOLCHAIN/llvm-N/bin        llvm-omp-device-info and the like
#   $OMPRTL_TOOLCHAIN/clang-N           conda-forge's clang with its tools, libomp and OMPKinds.def
#   $OMPRTL_TOOLCHAIN/bitcode           ROCm's device libraries with the newer targets added, for offload_cc
#   $OMPRTL_TOOLCHAIN/cache             the cache of `omprtl cc`

OMPRTL_ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
export OMPRTL_TOOLCHAIN=${OMPRTL_TOOLCHAIN:-$OMPRTL_ROOT/target/toolchain}

say() { printf '==> %s\n' "$*" >&2; }

as_root() {
    if [[ $EUID -eq 0 ]]; then "$@"; else sudo "$@"; fi
}

refresh_package_lists() {
    [[ -n ${package_lists_are_fresh:-} ]] && return
    if ! command -v apt-get >/dev/null; then
        say "This script needs Debian 12. Elsewhere, follow docs/building.md."
        return 1
    fi
    as_root apt-get -qq -o DPkg::Lock::Timeout=300 update && package_lists_are_fresh=1
}

# install_packages PACKAGE...: installs those that the machine lacks.
install_packages() {
    local package missing=()
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            missing+=("$package")
    done
    [[ ${#missing[@]} -eq 0 ]] && return
    say "Installing Debian packages: ${missing[*]}"
    refresh_package_lists || return
    as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -y --no-install-recommends \
        -o DPkg::Lock::Timeout=300 install "${missing[@]}" >/dev/null
}

# provide PATH MAKER ARG...: unless PATH exists in the toolchain, runs `MAKER ARG...` in a scratch
# directory and moves its `out` there, so that an interrupted run leaves nothing half made.
provide() {
    local path=$OMPRTL_TOOLCHAIN/$1 scratch status=0
    shift
    [[ -e $path ]] && return
    mkdir -p "$OMPRTL_TOOLCHAIN" && scratch=$(mktemp -d "$OMPRTL_TOOLCHAIN/.partial.XXXXXX") || return
    (cd "$scratch" && "$@" && mv -T out "$path") || status=$?
    rm -rf "$scratch"
    return "$status"
}

download_packages() {
    say "Unpacking into $OMPRTL_TOOLCHAIN: $*"
    local download=(apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$@")
    "${download[@]}" 2>/dev/null || { refresh_package_lists && "${download[@]}"; }
}

unpack_debian_runtime() {
    local version=$1 package packages=("libomp-$1-dev" "libomp5-$1")
    [[ $version == 22 ]] && packages=(libomp-22-dev liboffload-22 liboffload-22-dev)
    download_packages "${packages[@]}" || return
    for package in ./*.deb; do dpkg-deb -x "$package" root || return; done
    mv "root/usr/lib/llvm-$version" out && mkdir -p out/include &&
        mv "out/lib/clang/$version/include/"* out/include/ && rm -r out/lib/clang || return
    # Debian 12 has no libomp 22; its packages use 19's.
    if [[ $version == 22 ]]; then ln -sf ../../llvm-19/lib/libomp.so.5 out/lib/libomp.so.5; fi
}

unpack_openmp_tables() {
    local headers=./usr/include/llvm-$1/llvm/Frontend/OpenMP
    download_packages "llvm-$1-dev" &&
        dpkg-deb --fsys-tarfile ./*.deb | tar -x "$headers/OMPKinds.def" "$headers/OMPGridValues.h" &&
        mv "$headers/OMPGridValues.h" "$OMPRTL_TOOLCHAIN/llvm-$1/include/" &&
        mv "$headers/OMPKinds.def" out
}

# conda-forge's libomptarget prefers a plugin beside it to one on LD_LIBRARY_PATH, so its own
# plugin goes in lib/stock.
unpack_conda_runtime() {
    local release=$1 soname=libomptarget.so.$2 alias
    say "Unpacking into $OMPRTL_TOOLCHAIN: conda-forge's llvm-openmp $release"
    micromamba create -q -y -p "$PWD/env" --override-channels -c conda-forge "llvm-openmp=$release" >/dev/null &&
        mkdir -p out/lib/stock out/include &&
        cp env/include/omp*.h out/include/ &&
        cp env/lib/libomp.so "env/lib/$soname" out/lib/ &&
        cp env/lib/{libomptarget.rtl.amdgpu.so,libz.so.1,libzstd.so.1} out/lib/stock/ &&
        ln -s libomp.so out/lib/libomp.so.5 || return
    # Debian has no clang 17 or 18, so these serve the programs of its neighbours.
    for alias in libomptarget.so{,.16,.19.1}; do ln -s "$soname" "out/lib/$alias" || return; done
}

# ROCm 5.2's libraries predate some targets; each lacks only a constant that names it.
make_bitcode_directory() {
    local file name value
    mkdir out && ln -s /usr/lib/x86_64-linux-gnu/amdgcn/bitcode/*.bc out/ || return
    while read -r file name value; do
        [[ -e out/$file.bc ]] && continue
        printf '%s\n' 'target triple = "amdgcn-amd-amdhsa"' \
            "@$name = linkonce_odr protected local_unnamed_addr addrspace(4) constant i32 $value" |
            clang-19 -cc1 -triple amdgcn-amd-amdhsa -emit-llvm-bc -x ir - -o "out/$file.bc" || return
    done <<'END'
oclc_isa_version_942 __oclc_ISA_version 9402
oclc_isa_version_1100 __oclc_ISA_version 11000
oclc_abi_version_600 __oclc_ABI_version 600
END
}

# need_llvm 16|19|22: that clang, able to build OpenMP programs, and that release's runtime.
need_llvm() {
    if [[ $1 == 22 ]]; then need_llvm 19 || return; fi
    install_packages "clang-$1" "clang-tools-$1" "lld-$1" "llvm-$1" rocm-device-libs &&
        provide "llvm-$1" unpack_debian_runtime "$1" || return
    if [[ $1 == 19 ]]; then provide bitcode make_bitcode_directory; fi
}

need_conda_runtimes() {
    if ! command -v micromamba >/dev/null; then
        say "Skipping libomptarget 17 and 18: they come from conda-forge, and micromamba is not on the PATH."
        return
    fi
    provide llvm-17 unpack_conda_runtime 17.0.6 17 && provide llvm-18 unpack_conda_runtime 18.1.8 18.1
}

unpack_conda_clang() {
    say "Unpacking into $OMPRTL_TOOLCHAIN: conda-forge's clang $1"
    local packages=(clang clangxx clang-tools lld llvm-tools llvm-openmp)
    # conda-forge has no linker and no linker wrapper of this release.
    [[ $1 == 23 ]] && packages=(clang llvm-openmp)
    # Clang 17 and 18 have the path of their sysroot written into them.
    micromamba create -q -y -p "$PWD/out" --relocate-prefix "$OMPRTL_TOOLCHAIN/clang-$1" \
        --override-channels -c conda-forge "${packages[@]/%/=$1}" >/dev/null
}

unpack_conda_openmp_table() {
    micromamba create -q -y -p "$PWD/env" --override-channels -c conda-forge --no-deps "llvmdev=$1" >/dev/null &&
        cp env/include/llvm/Frontend/OpenMP/OMPKinds.def out
}

# need_conda_clangs RELEASE...: the releases that Debian lacks, of 17, 18, 20, 21 and 23.
need_conda_clangs() {
    local version
    if ! command -v micromamba >/dev/null; then
        say "Skipping clang $*: from conda-forge, and micromamba is not on the PATH."
        return
    fi
    for version; do
        provide "clang-$version" unpack_conda_clang "$version" || return
        [[ $version == 23 ]] || provide "clang-$version/include/OMPKinds.def" unpack_conda_openmp_table "$version" || return
    done
}

# Everything that the tests and benchmarks use.
need_toolchain() {
    local version
    install_packages build-essential cmake ninja-build pkg-config git jq shellcheck valgrind meson \
        file libopenmpi-dev openmpi-bin libhsa-runtime-dev rocm-device-libs flang-22 \
        {clang,clang-tools,lld,llvm}-{16,19,22} || return
    for version in 16 19 22; do
        need_llvm "$version" &&
            provide "llvm-$version/include/OMPKinds.def" unpack_openmp_tables "$version" || return
    done
    need_conda_runtimes && need_conda_clangs 21
}

# omprtl_cc COMPILER ARG...: `omprtl cc` of the installation in $OMPRTL_PREFIX, with one of Debian's
# compilers and its unpacked libomp.
omprtl_cc() {
    OMPRTL_OPENMP_ROOT=$OMPRTL_TOOLCHAIN/llvm-${1##*-} OMPRTL_CACHE=${OMPRTL_CACHE:-$OMPRTL_TOOLCHAIN/cache} \
        "${OMPRTL_PREFIX:?must name an installation}/bin/omprtl" cc "$@"
}

# offload_cc COMPILER TARGET ARG...: builds an OpenMP program on LLVM's own device runtime, with no
# part of omprtl.
#   offload_cc clang++-19 gfx90a -O2 main.cpp -o main
# COMPILER is clang-N or clang++-N for 16 or 19. Debian has no device runtime for 22, which gets ours.
offload_cc() {
    local compiler=$1 target=$2 version=${1##*-}
    shift 2
    if [[ $version == 22 ]]; then
        omprtl_cc "$compiler" "--offload-arch=$target" "$@" -lm
        return
    fi
    local llvm=$OMPRTL_TOOLCHAIN/llvm-$version
    local flags=(-fopenmp "--offload-arch=$target" "-L$llvm/lib" -idirafter "$llvm/include"
        "--rocm-device-lib-path=$OMPRTL_TOOLCHAIN/bitcode")
    if [[ $version == 16 && " $* " == *" -mcode-object-version=5 "* ]]; then
        flags+=("-Wl,--offload-opt=--amdhsa-code-object-version=5")
    fi
    "$compiler" "${flags[@]}" "$@" -lm
}

# with_llvm 16|17|18|19|22 COMMAND...: runs it with offload mandatory and that release's libomp
# and libomptarget found after whatever LD_LIBRARY_PATH already holds.
with_llvm() {
    local lib=$OMPRTL_TOOLCHAIN/llvm-$1/lib
    shift
    LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$lib:$lib/stock \
        OMP_TARGET_OFFLOAD=${OMP_TARGET_OFFLOAD:-mandatory} "$@"
}
