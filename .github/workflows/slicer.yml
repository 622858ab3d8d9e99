# Runs the module's self-test in the real Slicer application. This workflow has not been run yet.
name: Self-test in Slicer

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  self-test:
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
      - name: Run the self-test without a window
        run: |
          xvfb-run -a "$RUNNER_TEMP/slicer/Slicer" --no-splash --testing --no-main-window \
            --additional-module-paths "$PWD/LungCancerSeg" \
            --python-code "import slicer.testing; slicer.testing.runUnitTest([], 'LungCancerSeg')"
      - name: Run it again through the open panel
        run: |
          xvfb-run -a "$RUNNER_TEMP/slicer/Slicer" --no-splash --testing \
            --additional-module-paths "$PWD/LungCancerSeg" \
            --python-code "import slicer.testing; slicer.util.selectModule('LungCancerSeg'); assert slicer.modules.LungCancerSegWidget.panel.sections; slicer.testing.runUnitTest([], 'LungCancerSeg')"
