# For .github/workflows/. It measures a pull request and its base on one machine, since runners differ in speed.
name: Performance
on: pull_request
permissions:
  contents: read
  pull-requests: write
jobs:
  compare:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with: {path: current, persist-credentials: false}
      - uses: actions/checkout@v4
        with: {path: baseline, ref: "${{ github.event.pull_request.base.sha }}", persist-credentials: false}
      - name: Install mcpramp
        env:
          SOURCE: ${{ vars.MCPRAMP_GIT_URL }}
        run: cargo install --locked --git "$SOURCE" mcpramp
      - name: Measure both
        run: |
          for side in baseline current; do
            (cd "$side" && npm ci && npm run build)
            mcpramp run --tool search --args '{"q":"tea"}' --rate 100 --duration 15s \
              --repeat 5 --out "$side-runs" -- node "$side/dist/server.js"
          done
      - name: Compare
        run: |
          mcpramp compare baseline-runs current-runs --markdown >table.md \
            --fail-on 'p95>+10%' --fail-on 'errorRate>+1pp' --fail-on 'toolListTokens>+10%'
      - name: Post the table
        if: ${{ !cancelled() }}
        env:
          GH_TOKEN: ${{ github.token }}
          PULL_REQUEST: ${{ github.event.pull_request.html_url }}
          # The token of a pull request from a fork cannot comment.
          IS_OURS: ${{ github.event.pull_request.head.repo.full_name == github.repository }}
        run: |
          [ -s table.md ] || exit 0
          cat table.md >>"$GITHUB_STEP_SUMMARY"
          if [ "$IS_OURS" = true ]; then gh pr comment "$PULL_REQUEST" --body-file table.md; fi
