name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
      - id: newest
        uses: actions/setup-python@v7
        with:
          python-version: "3.x"
      - uses: actions/setup-python@v7 # the oldest that we support; it comes last, so it is python3
        with:
          python-version: "3.11"
      - name: Install what the report's tests use
        run: sudo apt-get update -qq && sudo apt-get install -y -qq --no-install-recommends texlive-latex-base texlive-latex-recommended
      - run: .ci/run
        env:
          NEWEST_PYTHON: ${{ steps.newest.outputs.python-path }}
