# shellcheck shell=bash
# AMD's own runtimes, which the tests run on the simulated driver. Source it after toolchain.sh.
#
#   $OMPRTL_TOOLCHAIN/rocr-5.2.3/lib    links to Debian's ROCr
#   $OMPRTL_TOOLCHAIN/rocr-6.3.3/lib    conda-forge's ROCr, with the libraries that it needs

link_debian_rocr() {
    mkdir -p out/lib && ln -s /usr/lib/x86_64-linux-gnu/libhsa-runtime64.so{,.1} out/lib/
}

unpack_conda_rocr() {
    say "Unpacking into $OMPRTL_TOOLCHAIN: conda-forge's rocr-runtime $1"
    micromamba create -q -y -p "$PWD/env" --override-channels -c conda-forge "rocr-runtime=$1" >/dev/null &&
        mkdir -p out/lib &&
        ldd env/lib/libhsa-runtime64.so.1 | awk '$3 ~ /\/env\/lib\// { print $3 }' |
        xargs -d '\n' cp -t out/lib env/lib/libhsa-runtime64.so.1 &&
        ln -s libhsa-runtime64.so.1 out/lib/libhsa-runtime64.so
}

need_rocr() {
    install_packages libhsa-runtime-dev && provide rocr-5.2.3 link_debian_rocr || return
    if ! command -v micromamba >/dev/null; then
        say "Skipping ROCr 6.3.3: it comes from conda-forge, and micromamba is not on the PATH."
        return
    fi
    provide rocr-6.3.3 unpack_conda_rocr 6.3.3
}

# ROCr, and the other things that run on it: HIP, GCC's offloading and rocminfo.
need_rocm() {
    install_packages libamdhip64-dev gcc-12-offload-amdgcn gfortran-12 rocminfo && need_rocr
}
