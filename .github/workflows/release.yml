# Builds and tests the wheel and the source archive. For a tag such as v0.2.0, it publishes them.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    # Ubuntu's PoCL 5 crashes while it compiles the kernels for the tests.
    container: debian:12
    timeout-minutes: 120
    steps:
      - run: apt-get update && apt-get install -y bzip2 ca-certificates gcc git make pipx pkg-config python3-venv
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Check that the tag is the version
        if: github.ref_type == 'tag'
        run: grep -F "VXM_VERSION \"${GITHUB_REF_NAME#v}\"" include/voxmill.h
      - uses: mamba-org/setup-micromamba@v2
      - run: make wheel
      # With CI set, the tests would insist on the folder of sample files.
      - run: CI=false make test-wheel
      - run: pipx run build --sdist
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist/
          if-no-files-found: error

  publish:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-24.04
    # PyPI must list this workflow and environment as a trusted publisher.
    environment: pypi
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: dist
          path: dist/
      - uses: pypa/gh-action-pypi-publish@release/v1
