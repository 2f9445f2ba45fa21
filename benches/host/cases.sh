# shellcheck shell=bash
# shellcheck disable=SC2034
# The cases, each as TITLE|ARGUMENTS, and how their programs are built. Source it from bash.
sources=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
# shellcheck source=scripts/lib/toolchain.sh
. "$sources/../../scripts/lib/toolchain.sh"

ours=${OMPRTL_PREFIX:?set it to an installed tree, or use scripts/bench}/lib/omprtl
gpu=${BENCH_GPU:-gfx90a}
work=${CARGO_TARGET_DIR:-$OMPRTL_ROOT/target}/bench/host-$gpu

cases=(
    'Empty target|empty'
    'Empty target, with an empty OMPT tool|with-tool empty'
    'Launch with 8 present pointers|pointers-8'
    'Launch with 32 present pointers|pointers-32'
    'Launch with a reduction|reduction'
    'Launch with a firstprivate struct|firstprivate'
    'map(tofrom) 8 B|map 8'
    'map(tofrom) 4 KB|map 4096'
    'map(tofrom) 1 MB|map 1048576'
    'map(tofrom) 64 MB|map 67108864'
    'update to, 8 B|update-to'
    'update from, 8 B|update-from'
    'Enter and exit data among 10|enter-exit 10'
    'Enter and exit data among 10^4|enter-exit 10000'
    'Enter and exit data among 10^5|enter-exit 100000'
    'omp_target_alloc and free|alloc'
    'nowait chain|nowait'
    'nowait chain, with hidden helper threads|nowait helpers'
    'A launch on each of 2 threads|threads 2'
    'A launch on each of 16 threads|threads 16'
    'Mapper over 10^5 elements|mapper 100000'
    'Strided update to, 1,000 rows|strided-to'
    'Strided update from, 1,000 rows|strided-from'
    'First launch of each of 2,000 kernels|first-launches'
    'Process with one region|process one-kernel'
    'Process with one region, libomp in the floor|process one-kernel libomp'
    'Process with 2,000 kernels|process many-kernels'
    'Plugin calls alone: launch|plugin-calls empty'
    'Plugin calls alone: map(tofrom) 8 B|plugin-calls map'
    'Plugin calls alone: update to|plugin-calls update-to'
    'Plugin calls alone: update from|plugin-calls update-from'
    'Plugin calls alone: allocate and free|plugin-calls alloc'
)

# build OUTPUT SOURCE COMMAND...: the 2,000 kernels are slow to build, so programs are kept.
build() {
    local output=$work/$1 source=$sources/$2
    shift 2
    [[ $output -nt $source && $output -nt $sources/measure.h ]] && return
    say "Building $output"
    "$@" "$source" -o "$output"
}

build_programs() {
    local release
    mkdir -p "$work"
    for release in 16 19; do
        local compile=(offload_cc "clang-$release" "$gpu" -O2 -fopenmp-version=51)
        build "operations-$release" operations.c "${compile[@]}" -pthread
        build "one-kernel-$release" startup.c "${compile[@]}"
        if [[ 'Process with 2,000 kernels' =~ $1 || 'First launch of each of 2,000 kernels' =~ $1 ]]; then
            build "many-kernels-$release" startup.c "${compile[@]}" -DMANY_KERNELS
        fi
    done
    build empty-tool.so empty_tool.c cc -O2 -shared -fPIC -idirafter "$OMPRTL_TOOLCHAIN/llvm-19/include"
    build process process.c cc -O2
    build plugin-calls plugin_calls.c cc -O2
    build floor floor.c cc -O2 -Wl,--no-as-needed -lhsa-runtime64
    build floor-libomp floor.c cc -O2 -DWITH_LIBOMP -Wl,--no-as-needed -lhsa-runtime64 "$OMPRTL_TOOLCHAIN/llvm-19/lib/libomp.so.5"
    echo '__attribute__((amdgpu_kernel, visibility("protected"))) void nothing(void) {}' |
        clang-19 --target=amdgcn-amd-amdhsa "-mcpu=$gpu" -mcode-object-version=4 -nogpulib -O2 -x c - -o "$work/nothing.co"
    # LLVM 22 runs clang 19's programs, which spares it the extra work of clang 22's mappings.
    mkdir -p "$work/llvm-22"
    ln -sf "$OMPRTL_TOOLCHAIN/llvm-22/lib/libomptarget.so.22.1" "$work/llvm-22/libomptarget.so.19.1"
}
