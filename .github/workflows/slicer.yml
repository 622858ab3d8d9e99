# Runs the self-test and the panel's tests in the current release of Slicer.
name: Tests in Slicer

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test-slicer:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - name: Install Slicer's system libraries
        run: |
          sudo apt-get update
          sudo apt-get install -y xvfb libglu1-mesa libpulse-mainloop-glib0 libnss3 libasound2t64 libqt5gui5t64
      - name: Download the current Slicer release
        run: |
          mkdir "$RUNNER_TEMP/slicer"
          curl --fail --location --retry 3 "https://download.slicer.org/download?os=linux&stability=release" \
            --output "$RUNNER_TEMP/slicer.tar.gz"
          tar -xzf "$RUNNER_TEMP/slicer.tar.gz" -C "$RUNNER_TEMP/slicer" --strip-components=1
      - name: Run the self-test and the panel's tests
        run: make test-slicer SLICER="$RUNNER_TEMP/slicer/Slicer"
