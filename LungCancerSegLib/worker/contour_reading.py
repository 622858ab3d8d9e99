"""Reading the contour files that the user has chosen. Runs only in the worker."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.contours.belonging import check_same_scan
from LungCancerSegLib.files.contours.contour_set import ContourFileChoice
from LungCancerSegLib.files.contours.read_segments import observer_names, read_segments
from LungCancerSegLib.files.ct import Scan, case_name
from LungCancerSegLib.imaging.resample import mask_on
from LungCancerSegLib.imaging.segment import Segment
from LungCancerSegLib.pipeline.result import Progress
from LungCancerSegLib.worker import jobs


def find_contour_files(scan: Scan, candidate_paths: Sequence[str]) -> tuple[ContourFileChoice, ...]:
    if scan.series is None:
        return ()
    from LungCancerSegLib.files.dicom.structure_sets import contour_files_of

    return contour_files_of(scan.series, map(Path, candidate_paths))


def read_contours(scan: Scan, paths: Sequence[str], progress: Progress) -> jobs.ContoursRead:
    """Contours from several files are named after their files. Empty ones are left out."""
    warnings: list[Caution] = []
    segments: list[Segment] = []
    names, contour_sets = observer_names([Path(path) for path in paths]), {}
    for number, (path, name) in enumerate(zip(paths, names, strict=True)):
        progress("Reading", number / len(paths))
        contour_sets[name] = read_segments(path, scan, warnings.append)
        placed = (replace(s, mask=mask_on(s.mask, scan.ct.grid)) for s in contour_sets[name])
        found = [segment for segment in placed if segment.mask.array.any()]
        if not found:
            raise InputError(f"{Path(path).name} has no contour on this CT. Choose another file.")
        if len(paths) > 1:
            found = [s.renamed(name if len(found) == 1 else f"{name}: {s.name}") for s in found]
        segments += found
    check_same_scan(contour_sets, were_read_with_ct=True)
    files = find_contour_files(scan, paths)
    titles = [file.title for file in files if file.path in paths] or [case_name(Path(paths[0]))]
    title = titles[0] if len(paths) == 1 else f"{len(paths)} contour files"
    return jobs.ContoursRead(title, tuple(segments), len(segments) == len(paths), tuple(dict.fromkeys(warnings)), files)
