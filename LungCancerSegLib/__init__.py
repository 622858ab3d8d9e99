"""Finds and outlines lung tumours on CT. Research use only.

The names in `__all__` are the public API. Each is imported on first use, so that `--help` and Slicer start quickly.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.5.0"

# ONNX Runtime reports to its maker unless this is set before its first import, which MONAI can trigger too.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

if TYPE_CHECKING:
    from LungCancerSegLib.analysis.candidates import Candidate as Candidate
    from LungCancerSegLib.analysis.metrics import compare as compare
    from LungCancerSegLib.cautions import Caution as Caution
    from LungCancerSegLib.errors import HeldBack as HeldBack
    from LungCancerSegLib.errors import InputError as InputError
    from LungCancerSegLib.files.contours.read_segments import read_segments as read_segments
    from LungCancerSegLib.files.ct import Scan as Scan
    from LungCancerSegLib.files.ct import read_ct as read_ct
    from LungCancerSegLib.files.four_d import find_phases as find_phases
    from LungCancerSegLib.files.pet import read_pet as read_pet
    from LungCancerSegLib.imaging.grid import Grid as Grid
    from LungCancerSegLib.imaging.segment import Segment as Segment
    from LungCancerSegLib.imaging.volume import Volume as Volume
    from LungCancerSegLib.motion.figures import size_change as size_change
    from LungCancerSegLib.motion.igtv import find_envelope as find_envelope
    from LungCancerSegLib.motion.other_scan import carry_to_scan as carry_to_scan
    from LungCancerSegLib.networks.model import load_model as load_model
    from LungCancerSegLib.outputs.case_folder import read_result as read_result
    from LungCancerSegLib.outputs.case_folder import write_result as write_result
    from LungCancerSegLib.outputs.itv_folder import write_envelope as write_envelope
    from LungCancerSegLib.pipeline.correction.refinement import Refinement as Refinement
    from LungCancerSegLib.pipeline.measuring import measure_contours as measure_contours
    from LungCancerSegLib.pipeline.prompts import Bounds as Bounds
    from LungCancerSegLib.pipeline.prompts import Click as Click
    from LungCancerSegLib.pipeline.prompts import DrawnSlice as DrawnSlice
    from LungCancerSegLib.pipeline.prompts import Split as Split
    from LungCancerSegLib.pipeline.prompts import Stroke as Stroke
    from LungCancerSegLib.pipeline.result import Result as Result
    from LungCancerSegLib.pipeline.segmenter import Segmenter as Segmenter
    from LungCancerSegLib.review.comparison import ReferenceUse as ReferenceUse
    from LungCancerSegLib.review.export.write_segments import write_segments as write_segments

_MODULES = {
    "Bounds": "pipeline.prompts",
    "Candidate": "analysis.candidates",
    "Caution": "cautions",
    "Click": "pipeline.prompts",
    "DrawnSlice": "pipeline.prompts",
    "Grid": "imaging.grid",
    "HeldBack": "errors",
    "InputError": "errors",
    "ReferenceUse": "review.comparison",
    "Refinement": "pipeline.correction.refinement",
    "Result": "pipeline.result",
    "Scan": "files.ct",
    "Segment": "imaging.segment",
    "Segmenter": "pipeline.segmenter",
    "Split": "pipeline.prompts",
    "Stroke": "pipeline.prompts",
    "Volume": "imaging.volume",
    "carry_to_scan": "motion.other_scan",
    "compare": "analysis.metrics",
    "find_envelope": "motion.igtv",
    "find_phases": "files.four_d",
    "load_model": "networks.model",
    "measure_contours": "pipeline.measuring",
    "read_ct": "files.ct",
    "read_pet": "files.pet",
    "read_result": "outputs.case_folder",
    "read_segments": "files.contours.read_segments",
    "size_change": "motion.figures",
    "write_envelope": "outputs.itv_folder",
    "write_result": "outputs.case_folder",
    "write_segments": "review.export.write_segments",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
