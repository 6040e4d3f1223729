# Make `summary` the one required check. main runs every test and records it; a pull request runs what it may reach.
name: Pull request

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  matrix:
    uses: ./.github/workflows/matrix.yml
    with:
      selection: ${{ github.event_name == 'pull_request' && 'changed' || 'record' }}

  checks:
    name: ${{ matrix.session }}
    strategy:
      fail-fast: false
      matrix:
        session: [pins, audit, triton, tests]  # the last two are this repository's own
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./.github/actions/nox
      - run: nox -s ${{ matrix.session }}

  summary:
    needs: [matrix, checks]
    if: always()
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./.github/actions/nox
      - uses: actions/download-artifact@v4
        with:
          pattern: results-*
          path: artifacts
      - run: kernelmatrix summary artifacts
      - name: Keep the test maps for pull requests
        if: ${{ !cancelled() && github.event_name == 'push' }}
        run: mkdir test-maps && find artifacts -name test-map.json -exec cp --parents {} test-maps \;
      - if: ${{ !cancelled() && github.event_name == 'push' }}
        uses: actions/cache/save@v4
        with:
          path: test-maps
          key: test-maps-${{ github.sha }}
      - name: Every job ended well, also those that leave no result
        if: always() && (needs.matrix.result != 'success' || needs.checks.result != 'success')
        run: exit 1
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: summary-${{ github.run_attempt }}
          path: results/summary
