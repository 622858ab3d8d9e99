"""Finds and outlines lung tumours on CT. Research use only."""

import os

__version__ = "0.2.0"

# ONNX Runtime reports to its maker unless this is set before its first import, which MONAI can trigger too.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
