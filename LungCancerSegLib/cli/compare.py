"""`lungcancerseg compare`: metrics of a contour against a reference."""

import argparse
import dataclasses
import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from LungCancerSegLib.analysis.metrics import compare, metric_rows
from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.cli.options import with_flag
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.belonging import check_same_scan, lie_apart
from LungCancerSegLib.files.ct import read_ct
from LungCancerSegLib.files.segmentations import joined_mask, read_segments, reference_mask, select_segments
from LungCancerSegLib.files.volumes import is_volume_file
from LungCancerSegLib.imaging.resample import mask_on
from LungCancerSegLib.imaging.segment import Segment
from LungCancerSegLib.imaging.volume import Volume


def add_arguments(parser: argparse.ArgumentParser) -> None:
    kinds = "a label volume, .seg.nrrd, RTSTRUCT or DICOM SEG"
    parser.add_argument("prediction", type=Path, metavar="PREDICTION", help=f"the contour to score: {kinds}")
    parser.add_argument("reference", type=Path, metavar="REFERENCE", help="the contour to score it against")
    parser.add_argument(
        "--segment",
        action="append",
        default=[],
        metavar="NAME",
        help="the reference's segment, by exact name; repeat to join several",
    )
    parser.add_argument(
        "--prediction-segment",
        action="append",
        default=[],
        metavar="NAME",
        help="the same for the prediction (default: all candidates)",
    )
    parser.add_argument("--ct", type=Path, help="the CT, which an RTSTRUCT needs; metrics are then on its grid")
    parser.add_argument("--series", help="which CT series, if the folder holds several")
    parser.add_argument("--json", action="store_true", help="print JSON; an undefined metric is null")


def run(arguments: argparse.Namespace) -> int:
    if arguments.series and not arguments.ct:
        raise InputError("--series chooses among the series under --ct. Give --ct too.")
    scan = read_ct(arguments.ct, arguments.series, any_values=True) if arguments.ct else None
    warnings = list(scan.warnings) if scan else []
    with _naming("Prediction"):
        predicted = read_segments(arguments.prediction, scan, warnings.append)
        prediction = _prediction(predicted, arguments, warnings)
    with _naming("Reference"):
        references = read_segments(arguments.reference, scan, warnings.append)
        reference = reference_mask(references, arguments.segment)
    if scan is None:
        check_same_scan(predicted, references)
        if lie_apart(predicted, references):
            note = "One file's contours lie wholly outside the other's volume. Check that both are of the same scan."
            warnings.append(Caution("outside_scan", note))
    warnings += [
        Caution("empty", "The {subject} is empty.", role)
        for role, mask in (("prediction", prediction), ("reference", reference))
        if not mask.array.any()
    ]
    if scan:
        prediction = mask_on(prediction, scan.ct.grid)
    elif not prediction.array.any():
        prediction = mask_on(prediction, reference.grid)
    metrics = compare(prediction, reference)
    for warning in dict.fromkeys(warnings):
        print("Warning:", warning, file=sys.stderr)
    if arguments.json:
        print(json.dumps(dataclasses.asdict(metrics), indent=2))
    else:
        print("\n".join(f"{row.label:<26}{row.text}" for row in metric_rows(metrics)))
    return 0


def _prediction(segments: Sequence[Segment], arguments: argparse.Namespace, warnings: list[Caution]) -> Volume:
    names, setting = arguments.prediction_segment, "prediction-segment"
    if names or all(segment.provenance != "unknown" for segment in segments):
        return joined_mask(select_segments(segments, names, setting))
    if is_volume_file(arguments.prediction):
        if len(segments) > 1:
            note = f"The prediction's {len(segments)} segments count as one; see --prediction-segment."
            warnings.append(Caution("segments_joined", note))
        return joined_mask(select_segments(segments, (), setting))
    # Another program's structure set holds organs too, which must not be scored as tumour.
    has_them = set(arguments.segment) <= {segment.name for segment in segments}
    return reference_mask(segments, arguments.segment if has_them else (), setting)


@contextmanager
def _naming(role: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{role}: {with_flag(error)}") from error
