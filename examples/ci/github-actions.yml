# Save as .github/workflows/evals.yml. Set the repository variable EVALRUN_SOURCE to the git URL
# of evalrun at a fixed tag or commit: git+https://HOST/OWNER/evalrun@TAG
name: evals

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

# A newer push makes the older run's calls a waste.
concurrency:
  group: evals-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  evals:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: read
      pull-requests: write
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0 # --against needs the history.
          persist-credentials: false

      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"

      # Only for suites with run_tests. Ubuntu's AppArmor forbids bubblewrap until told otherwise.
      # - name: Install the sandbox
      #   run: |
      #     sudo apt-get update && sudo apt-get install -y bubblewrap
      #     sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0

      - name: Install evalrun
        run: pip install "${EVALRUN_SOURCE:?set this repository variable}"
        env:
          EVALRUN_SOURCE: ${{ vars.EVALRUN_SOURCE }}

      # Install your app's own libraries here.

      # A pull request is compared with its base, on the suites that it touches. On main, every
      # suite is compared with the commit before.
      - name: Check
        run: >-
          evalrun check --against "${BASE:-HEAD~1}" ${BASE:+--changed "$BASE"} --budget 5
          --junit evalrun.xml --markdown evalrun.md --html evalrun.html
        env:
          BASE: ${{ github.base_ref && format('origin/{0}', github.base_ref) }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}

      # A fork's token cannot comment; the job summary has the same report.
      - name: Comment on the pull request
        if: >-
          !cancelled() && hashFiles('evalrun.md') != '' &&
          github.event.pull_request.head.repo.full_name == github.repository
        run: gh pr comment "$NUMBER" --body-file evalrun.md --edit-last --create-if-none
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}

      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: evalrun
          path: |
            evalrun.xml
            evalrun.html
