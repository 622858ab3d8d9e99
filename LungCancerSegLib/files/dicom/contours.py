"""Reading an RTSTRUCT or a SEG, after checking that it belongs to the CT."""

from collections.abc import Callable
from pathlib import Path

from pydicom import Dataset

from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.dicom.datasets import is_dicom, open_dataset, refusing_damage, require_complete, text
from LungCancerSegLib.files.dicom.read_rtstruct import read_rtstruct
from LungCancerSegLib.files.dicom.read_seg import read_seg
from LungCancerSegLib.files.dicom.references import referenced_frames, referenced_images, referenced_series
from LungCancerSegLib.files.dicom.series import CtSeries
from LungCancerSegLib.files.dicom.stack import stack_of
from LungCancerSegLib.files.dicom.tree import scan_tree
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.segment import Segment


def read_contour_file(
    path: Path, grid: Grid | None, series: CtSeries | None, warn: Callable[[Caution], None]
) -> list[Segment]:
    """`path` may be a folder with one such file. `grid` is the CT's, and `series` is its DICOM series if it has one."""
    if path.is_dir():
        path = _only_contour_file(path)
    if not is_dicom(path):
        raise InputError(f"{path.name} is not a label volume, RTSTRUCT or DICOM SEG. Give one of these.")
    with refusing_damage(path):
        dataset = open_dataset(path)
        require_complete(dataset)
        modality = text(dataset, "Modality")
        if modality not in ("RTSTRUCT", "SEG"):
            raise InputError(f"{path.name} is DICOM {modality}, not contours. Give an RTSTRUCT or SEG file.")
        stack = stack_of(series) if series and _is_drawn_on(dataset, series, warn) else None
        if modality == "SEG":
            return read_seg(dataset, stack)
        if grid is None:
            raise InputError("An RTSTRUCT has no voxels of its own. Give the CT that it was drawn on with --ct.")
        return read_rtstruct(dataset, grid, stack, series.frame_uid if series else None, warn)


def _only_contour_file(folder: Path) -> Path:
    paths = [file.path for file in scan_tree(folder).contours]
    if len(paths) != 1:
        listing = "".join(f" {path.relative_to(folder)};" for path in paths).rstrip(";")
        raise InputError(
            f"The folder holds {len(paths)} RTSTRUCT or SEG files. Give one file{listing and ':'}{listing}."
        )
    return paths[0]


def _is_drawn_on(dataset: Dataset, series: CtSeries, warn: Callable[[Caution], None]) -> bool:
    """Whether the contours lie on this series' own slices. Those of another frame of reference are refused."""
    frames, drawn_on = referenced_frames(dataset), referenced_series(dataset)
    if frames and series.frame_uid and series.frame_uid not in frames:
        raise InputError(
            "The contours were drawn on another CT: the frames of reference differ. Give the CT that they belong to."
        )
    if drawn_on and series.uid not in drawn_on:
        note = "The contours were drawn on another series in the same frame of reference, and were placed by position."
        warn(Caution("other_series", note))
        return False
    if absent := referenced_images(dataset) - {item.file.uid for item in series.slices}:
        note = f"The contours refer to {len(absent)} image(s) that this CT lacks, and were placed by position."
        warn(Caution("absent_images", note))
    return True
