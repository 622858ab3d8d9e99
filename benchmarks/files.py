"""Times `segment` and each reader and writer on a real planning CT, and on that CT in ten times as many slices.

    python benchmarks/files.py DICOM/LUNG1-001

Each job runs in a fresh process. Its time includes the imports that it causes, apart from numpy's.
"""

import argparse
import importlib
import multiprocessing
import resource
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

STRETCHES = {"134 slices": 134, "1300 slices": 1300}


def files(module: str) -> Any:
    return importlib.import_module(f"LungCancerSegLib.files.{module}")


def prepare(patient: Path, folder: Path, count: int) -> None:
    import pydicom
    import SimpleITK as sitk

    from LungCancerSegLib.imaging.itk import to_itk

    series = files("dicom.tree").find_series(patient, None)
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
    scan = files("ct").read_ct(folder / "dicom")
    for name in ("ct.nii.gz", "ct.nrrd"):
        sitk.WriteImage(to_itk(scan.ct), folder / name, useCompression=True, compressionLevel=1)
    tumour = files("segmentations").read_segments(patient / "rtstruct", files("ct").read_ct(patient))[0]
    files("labelmaps").write_seg_nrrd(folder / "gtv.seg.nrrd", [tumour], scan)


def read_ct(name: str, folder: Path) -> Callable[[], object]:
    return lambda: files("ct").read_ct(folder / name)


def read_contours(name: str, folder: Path) -> Callable[[], object]:
    scan = files("ct").read_ct(folder / "dicom") if name == "rtstruct" else None
    return lambda: files("segmentations").read_segments(folder / name, scan)


def write_contours(name: str, folder: Path) -> Callable[[], object]:
    file = files("volumes").read_volume_file(folder / "gtv.seg.nrrd")
    segments, grid = files("labelmaps").labelmap_segments(file), file.grid
    if name.endswith(".nrrd"):
        return lambda: files("labelmaps").write_seg_nrrd(folder / name, segments, grid)
    export = files("export")
    return lambda: export.export_on_series(
        segments, export.original_series(folder / "dicom", None), folder / name, name
    )


def segment(folder: Path) -> Callable[[], object]:
    from LungCancerSegLib.cli.main import main as command

    return lambda: command(["segment", str(folder / "dicom"), "-o", str(folder / "result")])


JOBS: dict[str, Callable[[Path], Callable[[], object]]] = {
    "whole segment": segment,
    **{f"read {name}": partial(read_ct, name) for name in ("dicom", "jpeg-ls", "ct.nii.gz", "ct.nrrd")},
    **{f"write {name}": partial(write_contours, name) for name in ("out.seg.nrrd", "rtstruct", "seg")},
    **{f"read {name}": partial(read_contours, name) for name in ("out.seg.nrrd", "rtstruct", "seg")},
}


def measure(name: str, folder: Path) -> str:
    """Peak memory is the whole process's on Linux, so it includes reading the job's own inputs."""
    job = JOBS[name](folder)
    wall, cpu = time.perf_counter(), time.process_time()
    job()
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    return f"{name:<20}{wall:7.2f} s{cpu:7.2f} s CPU{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3:7.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patient", type=Path, help="a folder with ct/ and rtstruct/")
    patient = parser.parse_args().patient
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for title, count in STRETCHES.items():
            with tempfile.TemporaryDirectory() as folder:
                pool.submit(prepare, patient, Path(folder), count).result()
                print(f"{title}, {count * 512 * 512 * 2 / 1e6:.0f} MB as int16")
                for name in JOBS:
                    print(" ", pool.submit(measure, name, Path(folder)).result(), flush=True)


if __name__ == "__main__":
    main()
