# shellcheck shell=bash
# Builds omprtl as its users do. Source it from bash.

# shellcheck source=scripts/lib/toolchain.sh
. "$(dirname "${BASH_SOURCE[0]}")/toolchain.sh"

CARGO_TARGET_DIR=$(realpath -m "${CARGO_TARGET_DIR:-$OMPRTL_ROOT/target}")
export CARGO_TARGET_DIR
OMPRTL_BUILD=$CARGO_TARGET_DIR/cmake
OMPRTL_PREFIX=$CARGO_TARGET_DIR/prefix

need_cargo() {
    command -v cargo >/dev/null && return
    say "omprtl is built with Rust's cargo, which is not on the PATH. Install it from https://rustup.rs."
    return 1
}

# Installs the release build in $OMPRTL_PREFIX.
install_omprtl() {
    need_cargo && install_packages build-essential cmake ninja-build &&
        cmake -S "$OMPRTL_ROOT" -B "$OMPRTL_BUILD" -G Ninja --log-level=WARNING >/dev/null &&
        cmake --build "$OMPRTL_BUILD" &&
        cmake --install "$OMPRTL_BUILD" --prefix "$OMPRTL_PREFIX" >/dev/null
}
