name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
jobs:
  build:
    strategy:
      matrix:
        include:
          - { runner: ubuntu-22.04, platform: linux-x86_64 }
          - { runner: ubuntu-22.04-arm, platform: linux-aarch64 }
          - { runner: macos-15, platform: macos-aarch64 }
    runs-on: ${{ matrix.runner }}
    env:
      NAME: lockgate-${{ github.ref_name }}-${{ matrix.platform }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup update stable && rustup default stable
      - run: cargo build --locked --release
      - name: Try the binary
        run: |
          test "$(target/release/lockgate --version)" = "lockgate ${GITHUB_REF_NAME#v}"
          target/release/lockgate run replay examples/*/sample/run
      - name: Pack it
        run: |
          mkdir "$NAME"
          cp -R target/release/lockgate ./*.md LICENSE docs examples wit "$NAME"
          .ci/notices > "$NAME/NOTICES.txt"
          tar -czf "$NAME.tar.gz" "$NAME"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: "*.tar.gz"
  draft:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: sha256sum lockgate-*.tar.gz > SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --notes "See CHANGELOG.md." lockgate-*.tar.gz SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
