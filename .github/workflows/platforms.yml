name: Platforms

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v6
      - uses: astral-sh/setup-uv@v8.1.0
      # First, so that it runs without the packages that only the tests need.
      - name: Label the example clip
        run: |
          uv run ovseg segment examples/cat-and-coffee.mp4 --classes cat,cup,spoon --format ytvis,csv
          grep -q ',cat,' ovseg-out/csv/tracks.csv
          test -s ovseg-out/overlays/cat-and-coffee.mp4
      - name: Run the quick tests
        if: ${{ !cancelled() }}
        run: uv run --group test pytest --tier quick --numprocesses 2 --dist loadfile
