"""One scan through the pipeline, with progress and a table: the work of `segment` and `demo`."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path

from LungCancerSegLib.analysis.candidates import NO_CANDIDATE
from LungCancerSegLib.analysis.measurements import whole_mm
from LungCancerSegLib.cautions import UNREVIEWED, Caution
from LungCancerSegLib.cli.options import check_output_folder, progress_bar
from LungCancerSegLib.files.ct import Scan
from LungCancerSegLib.networks.loaded_model import LoadedModel
from LungCancerSegLib.outputs.case_folder import CASE_FILES, result_replacement, write_result
from LungCancerSegLib.outputs.case_report import CandidateFigures, CaseReport
from LungCancerSegLib.outputs.result_folder import require_replaceable
from LungCancerSegLib.pipeline.result import Progress, Result
from LungCancerSegLib.pipeline.segmenter import Segmenter
from LungCancerSegLib.stopwatch import timed

_ROW = "{:>4}  {:>11}  {:>11}  {:>9}  {:>9}  {:<7}  {:>10}  {:<6}  {:>7}  {}"


def segment_one(
    read: Callable[[], Scan],
    loading: Future[LoadedModel],
    output: Path,
    point_lps_mm: Sequence[float] | None = None,
    lungs: Path | None = None,
    may_replace: bool = False,
) -> Result:
    """Segments a scan, writes its folder and prints its table. `lungs` is a file of lung contours."""
    check_output_folder(output)
    timings_s: dict[str, float] = {}
    with progress_bar() as progress:
        progress("Reading", 0)
        with timed(timings_s, "reading"):
            scan = read()
        require_replaceable(output, result_replacement(output, scan, point_lps_mm, may_replace))
        with timed(timings_s, "waiting_for_the_model"):
            loaded_model = loading.result()
        segmenter = Segmenter.around(loaded_model)
        if point_lps_mm is None:
            result = _search(segmenter, scan, lungs, progress) if lungs else segmenter.segment(scan, progress)
        else:
            result = segmenter.segment_at(scan, point_lps_mm, progress)
        progress("Writing", 1)
        timed_result = replace(result, timings_s=timings_s | result.timings_s)
        report = write_result(output, scan, timed_result, replace=may_replace)
    print(*_lines(report), f"Wrote {', '.join(CASE_FILES)} to {output}", sep="\n")
    return result


def _search(segmenter: Segmenter, scan: Scan, lungs: Path, progress: Progress) -> Result:
    from LungCancerSegLib.cohort.lungs import given_lungs

    read_warnings: list[Caution] = []
    result = segmenter.segment(scan, progress, given_lungs(lungs, scan, read_warnings.append))
    return replace(result, warnings=(*result.warnings, *read_warnings))


def _lines(report: CaseReport) -> Iterator[str]:
    yield f"Model: {report.model}. Device: {report.device}."
    yield UNREVIEWED
    if report.candidates:
        yield _ROW.format(
            "Rank",
            "Volume, cm³",
            "Longest, mm",
            "Solid, mm",
            "Axial, mm",
            "Side",
            "Confidence",
            "Border",
            "Mean HU",
            "Centre, LPS mm",
        )
    else:
        yield NO_CANDIDATE
    yield from map(_row, report.candidates)
    if report.unlikely:
        yield "Unlikely findings, which are not in the segmentation. To outline one, give its centre to --at."
        yield from map(_row, report.unlikely)
    if report.min_volume_cm3:
        yield f"Specks under {report.min_volume_cm3:g} cm³ that were hidden: {report.hidden_specks}."
    yield from (f"Warning: {warning}" for warning in report.warnings)


def _row(row: CandidateFigures) -> str:
    return _ROW.format(
        row.rank,
        f"{row.volume_cm3:.2f}",
        *map(whole_mm, (row.longest_mm, row.solid_mm, row.diameter_mm)),
        row.side,
        f"{row.confidence:.2f}",
        row.grade or "-",
        f"{row.mean_hu:.0f}",
        " ".join(f"{mm:.0f}" for mm in row.centre_lps_mm),
    )
