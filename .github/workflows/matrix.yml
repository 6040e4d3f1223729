# Plans the jobs and runs them. The workflow that calls it judges what comes back.
name: Matrix

on:
  workflow_call:
    inputs:
      selection:
        description: "`record` writes test maps, and `changed` selects by the newest that were saved. Empty does neither."
        type: string
        default: ""

permissions:
  contents: read

jobs:
  plan:
    runs-on: ubuntu-latest
    outputs:
      matrix: ${{ steps.plan.outputs.matrix }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./.github/actions/nox
      # The maps are fetched once, because all the shards of a session must select by the same ones.
      - if: inputs.selection == 'changed'
        uses: actions/cache/restore@v4
        with:
          path: test-maps
          key: test-maps-${{ github.event.pull_request.base.sha }}
          restore-keys: test-maps-
      - if: inputs.selection == 'changed'
        run: mkdir -p test-maps && date > test-maps/fetched  # an artifact cannot be empty
      - if: inputs.selection == 'changed'
        uses: actions/upload-artifact@v4
        with:
          name: test-maps
          path: test-maps
          overwrite: true
      - id: plan
        env:
          SELECTION: ${{ inputs.selection }}
        run: |
          case "$SELECTION" in
            record) set -- --record ;;
            changed) set -- --changed --map test-maps ;;
          esac
          matrix=$(kernelmatrix matrix "$@")
          echo "matrix=$matrix" >> "$GITHUB_OUTPUT"
      - uses: actions/upload-artifact@v4
        with:
          name: results-plan-${{ github.run_attempt }}
          path: results/ci-plan.json
          if-no-files-found: error

  run:
    name: ${{ matrix.name }}
    needs: plan
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    # A fork's plan is made by the fork's code, so its choice of runner is not followed.
    runs-on: ${{ github.event.pull_request && github.event.pull_request.head.repo.full_name != github.repository && 'ubuntu-latest' || matrix.runner }}
    container:
      image: ${{ matrix.container }}
      options: ${{ matrix.container_options }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./.github/actions/nox
      - if: inputs.selection == 'changed'
        uses: actions/download-artifact@v4
        with:
          name: test-maps
          path: test-maps
      - env:
          ARGS: ${{ matrix.args }}
        run: echo "$ARGS" | xargs nox
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: results-${{ matrix.name }}-${{ github.run_attempt }}
          path: results/${{ matrix.name }}
          if-no-files-found: error
