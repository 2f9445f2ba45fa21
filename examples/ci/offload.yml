# A GitHub Actions workflow that tests a project's offload code on runners without a GPU.
# Copy it to .github/workflows/, and set the repository variable OMPRTL_GIT_URL. The project
# declares its programs and tests as ../openmp/CMakeLists.txt does.
name: offload
on: [push, pull_request]

jobs:
  simulated-gpus:
    runs-on: ubuntu-latest
    container: rust:1.95-bookworm
    strategy:
      matrix:
        gpu: [gfx90a, gfx942, gfx1100]
    steps:
      - uses: actions/checkout@v4

      - name: Install clang
        run: |
          apt-get update
          apt-get install -y --no-install-recommends \
            cmake clang-19 clang-tools-19 lld-19 llvm-19 libomp-19-dev rocm-device-libs

      - name: Install omprtl
        env:
          OMPRTL_GIT_URL: ${{ vars.OMPRTL_GIT_URL }}
        run: |
          git clone --depth 1 "$OMPRTL_GIT_URL" /tmp/omprtl
          cmake -S /tmp/omprtl -B /tmp/omprtl/build
          cmake --build /tmp/omprtl/build
          cmake --install /tmp/omprtl/build

      - name: Build
        env:
          CC: clang-19
          CXX: clang++-19
        run: |
          cmake -S . -B build -DCMAKE_BUILD_TYPE=RelWithDebInfo -DOMPRTL_GPU_TARGETS=${{ matrix.gpu }}
          cmake --build build

      - name: Test
        run: ctest --test-dir build --output-on-failure
