"""`lungcancerseg compare`: metrics of a contour against a reference."""

import argparse
import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from statistics import fmean
from typing import Any, get_args

from LungCancerSegLib.analysis.observers import ConsensusMethod, lesion_groups
from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.cli.options import NAMES, check_series_has_ct, command_line_message
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.contours.belonging import check_same_scan, lie_apart
from LungCancerSegLib.files.contours.contour_set import ContourSet
from LungCancerSegLib.files.contours.read_segments import (
    joined_mask,
    observer_names,
    read_segments,
    reference_mask,
    select_segments,
)
from LungCancerSegLib.files.ct import Scan, read_ct
from LungCancerSegLib.files.volumes.volume_files import is_volume_file
from LungCancerSegLib.imaging.resample import mask_on
from LungCancerSegLib.imaging.segment import Segment
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.review.comparison import Comparison, ReferenceUse, compare_contours


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, kinds = parser.add_argument, "a label volume, .seg.nrrd, RTSTRUCT or DICOM SEG"
    add("prediction", type=Path, metavar="PREDICTION", help=f"the contour to score: {kinds}")
    against = "the contour to score it against; several files are several observers"
    add("references", type=Path, nargs="+", metavar="REFERENCE", help=against)
    add("--segment", help="the reference's segment, by exact name; repeat to join several", **NAMES)
    add("--observer", help="a segment of the reference that is one observer's contour; repeat for each", **NAMES)
    joining = "how observers' contours become one reference (default: majority)"
    add("--consensus", choices=get_args(ConsensusMethod), default="majority", type=str.lower, help=joining)
    add("--prediction-segment", help="the same for the prediction (default: all candidates)", **NAMES)
    add("--ct", type=Path, help="the CT, which an RTSTRUCT needs; metrics are then on its grid")
    add("--series", help="which CT series, if the folder holds several")
    add("--json", action="store_true", help="print JSON; an undefined metric is null")


def run(arguments: argparse.Namespace) -> int:
    check_series_has_ct(arguments)
    if arguments.observer and (arguments.segment or len(arguments.references) > 1):
        raise InputError("--observer chooses among the segments of one file. Give one reference, and no --segment.")
    scan = read_ct(arguments.ct, arguments.series, any_values=True) if arguments.ct else None
    warnings = list(scan.warnings) if scan else []
    with _errors_prefixed_with("Prediction"):
        predicted = read_segments(arguments.prediction, scan, warnings.append)
        prediction = _prediction(predicted, arguments, warnings)
    references = list(_references(arguments, scan, predicted, warnings))
    subjects = [f"reference {each.name}" if len(references) > 1 else "reference" for each in references]
    warnings += [
        Caution("empty", "The {subject} is empty.", subject)
        for subject, mask in (("prediction", prediction), *zip(subjects, (r.mask for r in references), strict=True))
        if not mask.array.any()
    ]
    if scan:
        prediction = mask_on(prediction, scan.ct.grid)
    elif not prediction.array.any():
        prediction = mask_on(prediction, references[0].mask.grid)
    if len(references) > 1 and len(lesion_groups([r.mask for r in references if r.mask.array.any()])) > 1:
        warnings.append(Caution("observers_apart", "The observers have not all outlined the same lesion."))
    for warning in dict.fromkeys(warnings):
        print("Warning:", warning, file=sys.stderr)
    use = ReferenceUse("observers", arguments.consensus)
    comparison = compare_contours([prediction], None, references, prediction.grid, use)
    print(json.dumps(_as_json(comparison), indent=2) if arguments.json else "\n".join(_as_text(comparison)))
    return 0


def _references(
    arguments: argparse.Namespace, scan: Scan | None, predicted: ContourSet, warnings: list[Caution]
) -> Iterator[Segment]:
    """Reads one reference contour for each observer."""
    names, files = observer_names(arguments.references), {"the prediction": predicted}
    for number, (path, name) in enumerate(zip(arguments.references, names, strict=True), 1):
        role = f"reference {number}" if len(names) > 1 else "reference"
        with _errors_prefixed_with(role.capitalize()):
            segments = files[role] = read_segments(path, scan, warnings.append)
            chosen = select_segments(segments, arguments.observer) if arguments.observer else []
            chosen = chosen or [Segment(name, reference_mask(segments, arguments.segment))]
        check_same_scan(files, were_read_with_ct=scan is not None)
        joined = [each.mask for each in segments if each.name in arguments.segment]
        if len(lesion_groups(joined)) < len(joined):
            text = "Segments that show the same lesion were joined. To score each and their consensus, use --observer."
            warnings.append(Caution("observers_joined", text))
        if scan is None and lie_apart(predicted, segments):
            text = "One file's contours lie wholly outside the other's volume. Check that both are of one scan."
            warnings.append(Caution("outside_scan", text))
        yield from chosen


def _as_json(comparison: Comparison) -> dict[str, Any]:
    assert comparison.raw is not None
    figures = asdict(comparison.raw)
    for group in comparison.observers:
        figures |= {
            "consensus": comparison.consensus,
            "worst_lps_mm": comparison.worst_lps_mm,
            "observers_mean_dice": group.mean_dice,
            "observers_worst_lps_mm": group.worst_lps_mm,
            "observers": [
                {"name": score.name, **asdict(score.raw), "dice_with_others": score.dice_with_others}
                for score in comparison.references
                if score.raw
            ],
        }
    return figures


def _as_text(comparison: Comparison) -> Iterator[str]:
    if comparison.consensus:
        yield f"Against the {'STAPLE' if comparison.consensus == 'staple' else 'majority'} consensus:"
    yield from (f"{row.label:<26}{row.raw}" for row in comparison.rows())
    for group in comparison.observers:
        width = max(26, *(len(name) + 2 for name in group.names))
        yield f"\n{'Observer':<{width}}{'cm³':>8}{'Dice':>8}{'HD95 mm':>10}{'Dice with the others':>23}"
        for name, volume, with_others, dice, _, hd95, _ in (score.cells() for score in comparison.references):
            yield f"{name:<{width}}{volume:>8}{dice:>8}{hd95:>10}{with_others:>23}"
        ours = fmean(score.raw.dice for score in comparison.references if score.raw)
        yield f"\nMean Dice: {ours:.3f} with the observers, and {group.mean_dice:.3f} between them."
        places = {"The prediction and the consensus": comparison.worst_lps_mm, "The observers": group.worst_lps_mm}
        for subject, point in places.items():
            if point:
                yield f"{subject} differ most at LPS {', '.join(f'{mm:.1f}' for mm in point)} mm."


def _prediction(segments: Sequence[Segment], arguments: argparse.Namespace, warnings: list[Caution]) -> Volume:
    names, setting = arguments.prediction_segment, "prediction-segment"
    if names or all(segment.provenance != "unknown" for segment in segments):
        return joined_mask(select_segments(segments, names, setting))
    if is_volume_file(arguments.prediction):
        if len(segments) > 1:
            text = f"The prediction's {len(segments)} segments count as one; see --prediction-segment."
            warnings.append(Caution("segments_joined", text))
        return joined_mask(select_segments(segments, (), setting))
    # Another program's structure set holds organs too, which must not be scored as tumour.
    has_them = set(arguments.segment) <= {segment.name for segment in segments}
    return reference_mask(segments, arguments.segment if has_them else (), setting)


@contextmanager
def _errors_prefixed_with(role: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{role}: {command_line_message(error)}") from error
