# One run over four machines, with one verdict. Set the repository variable EVALRUN_SOURCE to the
# git URL of evalrun at a fixed tag or commit: git+https://HOST/OWNER/evalrun@TAG
# For suites with run_tests, add the sandbox step of github-actions.yml to each job that asks or
# gates: Ubuntu's AppArmor forbids bubblewrap until told otherwise.
name: evals

on:
  pull_request:

permissions:
  contents: read

env:
  EVALRUN_SOURCE: ${{ vars.EVALRUN_SOURCE }}

jobs:
  shard:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    env:
      SHARD: ${{ matrix.shard }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - run: pip install "${EVALRUN_SOURCE:?set this repository variable}"
      # Exit 3 means that some results errored. Whether that matters is for the gates to say.
      - run: evalrun run --shard "$SHARD/$SHARDS" || test $? -eq 3
        env:
          SHARDS: ${{ strategy.job-total }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
      - run: evalrun export latest -o "shard-$SHARD.jsonl"
      - uses: actions/upload-artifact@v7
        with:
          name: shard-${{ matrix.shard }}
          path: shard-*.jsonl

  # Make this the required check. It runs even when a shard broke: a skipped job counts as green.
  evals:
    needs: shard
    if: ${{ always() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0 # --against needs the history.
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - run: pip install "${EVALRUN_SOURCE:?set this repository variable}"
      - uses: actions/download-artifact@v8
        with:
          pattern: shard-*
          merge-multiple: true
      - run: evalrun merge shard-*.jsonl
      - run: evalrun check --run latest --against "origin/$BASE" --junit evalrun.xml
        env:
          BASE: ${{ github.base_ref }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }} # For the old version, and extra asks.
