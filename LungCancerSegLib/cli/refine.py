"""`lungcancerseg refine`: a contour corrected by points."""

import argparse
from pathlib import Path
from typing import Any

from LungCancerSegLib.cautions import UNREVIEWED, Caution, without_repeats
from LungCancerSegLib.cli.options import NAMES, add_model_options, check_segment_has_start
from LungCancerSegLib.errors import HeldBack, InputError
from LungCancerSegLib.pipeline.prompts import Click

_SEG_NRRD, _NIFTI = (".seg.nrrd",), (".nii", ".nii.gz")
_UNCHANGED = "The points changed nothing, so the contour is as it was."
_FILE_IN_A_FOLDER = "refined.seg.nrrd"


class _AddClick(argparse.Action):
    """Adds --include and --exclude points to one list, so that their order is kept."""

    def __call__(self, _: object, namespace: argparse.Namespace, values: Any, __: str | None = None) -> None:
        namespace.clicks = [*namespace.clicks, Click(tuple(values), include=self.const)]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("ct", type=Path, metavar="CT", help="a NIfTI, NRRD or MetaImage file, or a DICOM folder")
    add("-o", "--output", type=Path, required=True, metavar="OUT", help="a folder, or a .seg.nrrd or NIfTI file")
    add("--start", type=Path, metavar="MASK", help="the contour to correct; without it, the first point starts one")
    add("--segment", help="which of the segments in MASK", **NAMES)
    point: dict[str, Any] = {"dest": "clicks", "default": [], "type": float, "nargs": 3, "metavar": ("X", "Y", "Z")}
    for option, include, effect in (("--include", True, "belongs"), ("--exclude", False, "does not belong")):
        text = f"a point in LPS mm that {effect} to the lesion; points are applied in the order given"
        add(option, action=_AddClick, const=include, help=text, **point)
    add("--confirm", action="store_true", help="follow even a point that looks like a slip")
    add("--node", action="store_true", help="the lesion is a lymph node")
    add("--series", help="which CT series or phase, where a DICOM folder holds several")
    add_model_options(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.output.is_dir() or not arguments.output.suffix:
        arguments.output /= _FILE_IN_A_FOLDER
    _check(arguments)

    from LungCancerSegLib.analysis.contours import same_voxels
    from LungCancerSegLib.analysis.measurements import measure, short_axis_mm, volume_cm3
    from LungCancerSegLib.files.contours.conventions import is_numbered
    from LungCancerSegLib.files.contours.labelmaps import write_nifti_mask, write_seg_nrrd
    from LungCancerSegLib.files.contours.read_segments import chosen_contour, read_segments
    from LungCancerSegLib.files.ct import read_ct
    from LungCancerSegLib.networks.model import load_model
    from LungCancerSegLib.pipeline.scan_warnings import warnings_about
    from LungCancerSegLib.pipeline.segmenter import Segmenter

    segmenter = Segmenter(load_model(arguments.model), arguments.device)
    scan = read_ct(arguments.ct, arguments.series)
    warnings: list[Caution] = []
    start = None
    if arguments.start:
        segments = read_segments(arguments.start, scan, warnings.append)
        start = chosen_contour(segments, arguments.segment, "Node" if arguments.node else "Tumour")
        if len(arguments.segment) == 1 and is_numbered(arguments.segment[0]):
            start = start.renamed(arguments.segment[0])
    refinement = segmenter.refine(scan, start, node=arguments.node)
    print(f"Start: {volume_cm3(refinement.mask):.2f} cm³")
    for click in arguments.clicks:
        step = " ".join(["Include" if click.include else "Exclude", *(f"{mm:g}" for mm in click.point_lps_mm)])
        try:
            refinement.apply(click, confirmed=arguments.confirm)
        except HeldBack as reason:
            raise InputError(f"{step}: {reason} Nothing was written. If you mean it, add --confirm.") from None
        print(f"{step}: {volume_cm3(refinement.mask):.2f} cm³")
    segment = refinement.segment
    if arguments.output.name.lower().endswith(_NIFTI):
        write_nifti_mask(arguments.output, segment, scan)
    else:
        write_seg_nrrd(arguments.output, [segment], scan)
    if refinement.mask.array.any() and arguments.node:
        print(f"It is typed as a lymph node, with a short axis of {short_axis_mm(refinement.mask):.0f} mm.")
    elif refinement.mask.array.any():
        print(f"Size: {measure(refinement.mask, scan.ct, None).lengths_text}")
    else:
        print("Warning: Nothing is left of the contour.")
    for warning in without_repeats([*warnings, *warnings_about(scan), *segment.warnings]):
        print(f"Warning: {warning}")
    is_unchanged = start is not None and same_voxels(refinement.mask, start.mask)
    print(f"Wrote {arguments.output}. {_UNCHANGED if is_unchanged else UNREVIEWED}")
    return 0


def _check(arguments: argparse.Namespace) -> None:
    output = arguments.output
    if not arguments.clicks:
        raise InputError("No point was given. Add --include X Y Z or --exclude X Y Z, in LPS mm.")
    if arguments.start is None and not any(click.include for click in arguments.clicks):
        raise InputError("There is nothing to exclude from. Add --start MASK, or a point to --include.")
    check_segment_has_start(arguments)
    if not output.name.lower().endswith(_SEG_NRRD + _NIFTI):
        raise InputError(f"-o must end in .seg.nrrd, .nii or .nii.gz, and '{output.name}' does not. Change its ending.")
    if output.exists():
        raise InputError(f"{output} exists already. Choose another name, or delete it.")
