name: test
on: [push, pull_request]

jobs:
  linux:
    runs-on: ubuntu-latest
    # The tests need Debian 12's packages, and their workers need namespaces.
    container:
      image: rust:1-bookworm
      options: --privileged
    steps:
      - uses: actions/checkout@v4
      - run: rustup component add clippy rustfmt && rustup target add aarch64-apple-darwin x86_64-pc-windows-gnu
      - run: .ci/run

  others:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { system: windows-latest, clang: Library/bin/clang.exe }
          - { system: macos-latest, clang: bin/clang }
    runs-on: ${{ matrix.system }}
    env:
      KERNELFAN_CLANG: ${{ github.workspace }}/target/clang/${{ matrix.clang }}
      HIP_DEVICE_LIB_PATH: ${{ github.workspace }}/target/rocm/lib/amdgcn/bitcode
    defaults:
      run:
        shell: bash -el {0}
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: micromamba create -y -c conda-forge -p target/clang clang=22 lld=22 llvm-tools=22
      # The device libraries are bitcode, so Linux's serve everywhere.
      - run: micromamba create -y -c conda-forge -p target/rocm --platform linux-64 --no-deps rocm-device-libs=6.4.3
      - run: cargo test --locked --workspace --exclude xtask --lib --bins --test any_system
