name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
jobs:
  guests:
    runs-on: ubuntu-24.04
    # The bytes of jq depend on this Debian's clang.
    container: rust:1.95.0-bookworm
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - name: See that cargo binstall can find the release
        run: grep -qx "repository = \"$GITHUB_SERVER_URL/$GITHUB_REPOSITORY\"" host/cli/Cargo.toml
      - run: apt-get update && apt-get install -y clang lld wasi-libc libclang-rt-dev-wasm32
      - run: cargo xtask verify-guests
  build:
    # The builds for ARM and macOS are untried, so they must not hold up the third.
    continue-on-error: ${{ matrix.runner != 'ubuntu-24.04' }}
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.95.0 --profile default && rustup default 1.95.0
      - name: Build it against glibc 2.31, so that it runs on older systems too
        if: runner.os == 'Linux'
        run: docker run --rm --volume "$PWD:/lockgate" --workdir /lockgate rust:1.95.0-bullseye cargo xtask build-release
      - name: Build it
        if: runner.os == 'macOS'
        run: cargo xtask build-release
      - name: Try the binary
        run: |
          test "$(target/release/lockgate --version)" = "lockgate ${GITHUB_REF_NAME#v}"
          target/release/lockgate run replay examples/triage/sample/run examples/access-log/sample/run
      - run: .ci/pack-release target/release/lockgate archives
      - uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.runner }}
          path: archives/*.tar.gz
  draft:
    needs: [guests, build]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          merge-multiple: true
      - run: sha256sum lockgate-*.tar.gz > SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --notes "See CHANGELOG.md." lockgate-*.tar.gz SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
