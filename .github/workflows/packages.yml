name: Packages

on:
  workflow_dispatch:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  platform:
    name: ${{ matrix.platform }}
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        include:
          # Debian 12 is the system on which the addon is known to need no more than PyTorch's wheel does.
          - { platform: linux-x64, runner: ubuntu-24.04, container: "node:22-bookworm" }
          - { platform: linux-arm64, runner: ubuntu-24.04-arm, container: "node:22-bookworm" }
          - { platform: darwin-arm64, runner: macos-15, container: "" }
          - { platform: win32-x64, runner: windows-2022, container: "" }
    steps:
      - uses: actions/checkout@v4
      - if: matrix.container != ''
        run: apt-get update -q && apt-get install -qy cmake ninja-build
      - if: matrix.container == ''
        uses: actions/setup-node@v4
        with:
          node-version: 22
      - run: npm run prebuilds -- --portable
      - name: Test the prebuild, and not the build that it was made from
        run: |
          rm -rf build
          npx vitest run --project unit test/values test/batching test/native/passes test/formats/exported/answers test/generate/scheduler
      - run: npx tsx scripts/packages.ts
      - name: Run a model from the packages alone
        env:
          XDG_CACHE_HOME: ${{ runner.temp }}/empty-cache
        run: |
          mkdir ../project && cd ../project && npm init -y
          npm install --ignore-scripts "$OLDPWD"/packages/*.tgz
          npx libtorch-node check "$OLDPWD/models/own/ranker.pt2"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: packages/libtorch-node-${{ matrix.platform }}-*.tgz
          if-no-files-found: error

  library:
    needs: platform
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - uses: actions/download-artifact@v4
        with:
          path: packages
          merge-multiple: true
      - run: npm ci --ignore-scripts && npx tsc -p . && npx tsx scripts/packages.ts --library
      - uses: actions/upload-artifact@v4
        with:
          name: all
          path: packages/*.tgz
