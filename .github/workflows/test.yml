name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

env:
  # Test processes already fill the cores. The tests of threading set their own.
  OMP_NUM_THREADS: "1"
  OPENBLAS_NUM_THREADS: "1"

jobs:
  # Lint, both routes, the simulated GPU, the installations and the downstream libraries.
  everything:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: .ci/run

  platform:
    name: ${{ matrix.os }}, Python ${{ matrix.python }}, ${{ matrix.versions }} versions
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, windows-2022]
        python: ["3.11", "3.13"]
        versions: [highest]
        include:
          - { os: ubuntu-24.04, python: "3.11", versions: lowest-direct }
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - name: Install
        env:
          RESOLUTION: ${{ matrix.versions }}
        run: |
          python -m pip install uv
          uv pip install --system --only-binary :all: --resolution "$RESOLUTION" --requirement pyproject.toml
          uv pip install --system --editable '.[dev]'
      - run: glueball doctor
      - run: python -m pytest -q -n auto
      - name: The main example, on all cores
        run: env -u OMP_NUM_THREADS python examples/train_digits.py
