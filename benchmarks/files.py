"""Times `segment`, each reader and writer, and a review's steps, on a real CT and on it in ten times as many slices.

    python benchmarks/files.py DICOM/LUNG1-001 [--slices 134] [--only WORD...]

Each job runs in a fresh process. A reader's or writer's time includes the imports that it causes, apart from numpy's.
A review's steps are timed after their imports, as they run in the panel and its worker.
"""

import argparse
import multiprocessing
import resource
import shutil
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

WORKLIST_CASES = 50


def prepare(patient: Path, folder: Path, count: int) -> None:
    import pydicom
    import SimpleITK as sitk

    from LungCancerSegLib.files.contours.dicom_export import export_on_series
    from LungCancerSegLib.files.contours.labelmaps import write_seg_nrrd
    from LungCancerSegLib.files.contours.read_segments import read_segments
    from LungCancerSegLib.files.ct import read_ct
    from LungCancerSegLib.files.dicom.images.tree import find_series
    from LungCancerSegLib.imaging.itk import to_itk
    from LungCancerSegLib.imaging.resample import mask_on

    series = find_series(patient, None)
    images = [pydicom.dcmread(path) for path in series.files]
    compressed = [pydicom.dcmread(path) for path in series.files]
    for image in compressed:
        image.compress(pydicom.uid.JPEGLSLossless)
    heights = np.linspace(images[0].ImagePositionPatient[2], images[-1].ImagePositionPatient[2], count)
    for name, sources in (("dicom", images), ("jpeg-ls", compressed)):
        (folder / name).mkdir()
        for number, height in enumerate(heights):
            image = sources[number * len(sources) // count]
            image.ImagePositionPatient[2], image.SOPInstanceUID = f"{height:.4f}", f"2.25.{number + 1}"
            image.save_as(folder / name / f"{number}.dcm")
    scan = read_ct(folder / "dicom")
    for name in ("ct.nii.gz", "ct.nrrd"):
        sitk.WriteImage(to_itk(scan.ct), folder / name, useCompression=True, compressionLevel=1)
    original = read_segments(patient / "rtstruct", read_ct(patient))
    drawn = [replace(each, mask=mask_on(each.mask, scan.ct.grid)) for each in original]
    write_seg_nrrd(folder / "gtv.seg.nrrd", drawn[:1], scan)
    assert scan.series is not None
    export_on_series(drawn, scan.series, folder / "planned.dcm", "rtstruct")


def read_scan(name: str, folder: Path) -> Callable[[], object]:
    from LungCancerSegLib.files.ct import read_ct

    return lambda: read_ct(folder / name)


def read_contours(name: str, folder: Path) -> Callable[[], object]:
    from LungCancerSegLib.files.contours.read_segments import read_segments
    from LungCancerSegLib.files.ct import read_ct

    scan = read_ct(folder / "dicom") if name == "rtstruct" else None
    return lambda: read_segments(folder / name, scan)


def write_contours(name: str, folder: Path) -> Callable[[], object]:
    from LungCancerSegLib.files.contours.dicom_export import export_on_series, original_series
    from LungCancerSegLib.files.contours.labelmaps import labelmap_segments, write_seg_nrrd
    from LungCancerSegLib.files.volumes.volume_files import read_volume_file

    file = read_volume_file(folder / "gtv.seg.nrrd")
    segments, grid = labelmap_segments(file), file.grid
    if name.endswith(".nrrd"):
        return lambda: write_seg_nrrd(folder / name, segments, grid)
    return lambda: export_on_series(
        segments, original_series(folder / "dicom", None), folder / name, "seg" if name == "seg" else "rtstruct"
    )


def segment(folder: Path) -> Callable[[], object]:
    from LungCancerSegLib.cli.main import main as command

    return lambda: command(["segment", str(folder / "dicom"), "-o", str(folder / "result")])


def batch(folder: Path) -> Callable[[], object]:
    from LungCancerSegLib.cli.main import main as command

    return lambda: command(["batch", str(folder / "dicom"), "-o", str(folder / "batch")])


def review_step(name: str, folder: Path) -> Callable[[], object]:
    from LungCancerSegLib.files.contours.dicom_export import export_on_series
    from LungCancerSegLib.files.contours.read_segments import read_segments
    from LungCancerSegLib.files.ct import Scan, read_ct
    from LungCancerSegLib.files.dicom.structure_sets import contour_files_of
    from LungCancerSegLib.imaging.resample import resample
    from LungCancerSegLib.review import comparison, worklist, worklist_case
    from LungCancerSegLib.review.export import checklist, details, export_folder

    (row,) = worklist.worklist_rows(folder / "batch")
    case = worklist.read_case(folder / "batch", row.name)
    started, scan = worklist_case.start_review(case), read_ct(folder / "dicom")
    review, (tumour,) = started.review, read_segments(folder / "gtv.seg.nrrd")
    if not review.listing.is_decided:
        review.reject([entry.key for entry in review.listing.listed])
        review.accept(review.adopt(tumour.name, tumour.mask))
        started.saved.save(review)
    grid = tumour.mask.grid.crop(tuple(slice(-5, size + 5) for size in tumour.mask.grid.shape))
    mask = resample(tumour.mask, grid, "nearest")
    observers = [
        replace(tumour, name=str(n), mask=mask.with_array(np.roll(mask.array, n, 1 + n % 2))) for n in range(5)
    ]
    for number in range(WORKLIST_CASES if name == "list 50 cases" else 0):
        shutil.copytree(case.folder, folder / "many" / f"case{number}")
        files_of_ct = folder / "batch.local" / f"{row.name}.json"
        (folder / "many.local").mkdir(exist_ok=True)
        shutil.copy(files_of_ct, folder / "many.local" / f"case{number}.json")
    review.rate("as_is" if review.listing.image.rating is None else None)
    listing, theirs, to_write = review.listing, folder / "planned.dcm", export_on_series
    options = details.ExportOptions(str(folder / "exports"), dicom_folder=str(folder / "dicom"), into=str(theirs))
    series = scan.series
    assert series is not None
    steps: dict[str, Callable[[], object]] = {
        "list 50 cases": lambda: worklist.worklist_rows(folder / "many"),
        "read a case": lambda: worklist.read_case(folder / "batch", row.name),
        "start its review": lambda: worklist_case.start_review(case),
        "save a step": lambda: started.saved.save(review),
        "find contour files": lambda: contour_files_of(series),
        "check": lambda: checklist.check_review(review.record, listing.image_key, Scan(scan.ct)),
        "five observers": lambda: comparison.compare_review(listing, observers),
        "extend a set": lambda: to_write([tumour], series, folder / "extended.dcm", "rtstruct", into=theirs),
        "export a review": lambda: export_folder.export_review(
            details.ExportContent(review.record, listing.image_key), scan, options
        ),
    }
    return steps[name]


REVIEW_STEPS = (
    *("list 50 cases", "read a case", "start its review", "save a step", "find contour files", "check"),
    *("five observers", "extend a set", "export a review"),
)
JOBS: dict[str, Callable[[Path], Callable[[], object]]] = {
    "whole segment": segment,
    **{f"read {name}": partial(read_scan, name) for name in ("dicom", "jpeg-ls", "ct.nii.gz", "ct.nrrd")},
    **{f"write {name}": partial(write_contours, name) for name in ("out.seg.nrrd", "rtstruct", "seg")},
    **{f"read {name}": partial(read_contours, name) for name in ("out.seg.nrrd", "rtstruct", "seg")},
    "review: batch": batch,
    **{f"review: {name}": partial(review_step, name) for name in REVIEW_STEPS},
}


def measure(name: str, folder: Path) -> str:
    """Peak memory is the whole process's on Linux, so it includes reading the job's own inputs."""
    job = JOBS[name](folder)
    wall, cpu = time.perf_counter(), time.process_time()
    job()
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    return f"{name:<28}{wall:7.3f} s{cpu:7.2f} s CPU{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3:7.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patient", type=Path, help="a folder with ct/ and rtstruct/")
    parser.add_argument("--slices", type=int, nargs="+", default=[134, 1300])
    parser.add_argument("--only", nargs="+", default=[""], metavar="WORD", help="jobs by their start, such as 'review'")
    arguments = parser.parse_args()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for count in arguments.slices:
            with tempfile.TemporaryDirectory() as folder:
                pool.submit(prepare, arguments.patient, Path(folder), count).result()
                print(f"{count} slices, {count * 512 * 512 * 2 / 1e6:.0f} MB as int16")
                for name in (name for name in JOBS if name.startswith(tuple(arguments.only))):
                    print(" ", pool.submit(measure, name, Path(folder)).result(), flush=True)


if __name__ == "__main__":
    main()
