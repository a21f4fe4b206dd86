# Builds every package. For a version tag, it also attaches them to a draft release.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  native:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-latest, macos-15-intel, windows-latest]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Build the C archives and the wheels
        run: cargo xtask dist c python
      - name: Run C and C++ programs against it
        run: |
          mkdir unpacked
          tar -xzf dist/libritenta-*.tar.gz -C unpacked --strip-components=1
          cmake -S tests/install/c -B consumer -DCMAKE_PREFIX_PATH="$PWD/unpacked"
          cmake --build consumer --config Release
          PATH="$PWD/unpacked/lib:$PATH" ctest --test-dir consumer --build-config Release --no-tests=error
      - name: Run a retry with the wheel
        run: |
          python -m pip install --no-index dist/ritenta-*.whl
          python tests/install/python/consumer.py
      - uses: actions/upload-artifact@v5
        with:
          name: ${{ matrix.runner }}
          path: |
            dist/**/*.whl
            dist/**/libritenta-*

  portable:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v6
        with:
          node-version: 24
      - run: cargo xtask dist npm python
      - uses: actions/upload-artifact@v5
        with:
          name: portable
          path: |
            dist/ritenta-*.tgz
            dist/ritenta-*.tar.gz

  draft:
    if: github.ref_type == 'tag'
    needs: [native, portable]
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v6
        with:
          path: dist
          merge-multiple: true
      - run: find dist -type f -exec gh release create "$GITHUB_REF_NAME" --draft --repo "$GITHUB_REPOSITORY" {} +
        env:
          GH_TOKEN: ${{ github.token }}
