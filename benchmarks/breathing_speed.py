"""Times the whole `itv` command on ten phases of 512 x 512 x 150, in each form that they come in.

    python benchmarks/breathing_speed.py DATA [--keep FOLDER]

DATA is the unpacked public data. Each run is a fresh process. Linux only.
"""

import argparse
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pydicom
import SimpleITK as sitk
from breathing_chests import breaths, patients

from LungCancerSegLib.files.contours.labelmaps import write_nifti_mask
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.itk import to_itk
from LungCancerSegLib.imaging.region import Region
from LungCancerSegLib.imaging.resample import resample
from LungCancerSegLib.imaging.volume import Volume

SHAPE, SPACING_MM = np.array([150, 512, 512]), np.array([2.0, 0.98, 0.98])
FORMS = ("dicom", "files", "4d.nii", "4d.nrrd", "4d.seq.nrrd")


def prepare(data: Path, folder: Path) -> None:
    rng = np.random.default_rng(7)
    patient = next(each for each in patients(data, "test", rng) if each.place == "chest wall")
    pictures = breaths(patient, rng, artefacts=True)
    grid = Grid.axial(SHAPE, SPACING_MM, Region.of(patient.ct.grid).centre_mm - (SHAPE * SPACING_MM / 2)[::-1])
    whole, near = resample(patient.ct, grid, "nearest", outside=-1000), Region.of(pictures[0].ct.grid).on(grid)
    template, images = pydicom.dcmread(next((data / "dicom/LUNG1-001/ct").iterdir())), []
    for name in ("dicom", "files"):
        (folder / name).mkdir(parents=True)
    for number, picture in enumerate(pictures):
        whole.array[grid.box_around(near)] = resample(picture.ct, near, "linear", outside=None).array
        images.append(to_itk(whole))
        sitk.WriteImage(images[-1], folder / f"files/CT_{number}0.nrrd")
        write_series(whole, template, number, folder / "dicom")
    for name in ("4d.nii", "4d.nrrd"):
        sitk.WriteImage(sitk.JoinSeries(images), folder / name)
    sitk.WriteImage(sitk.Compose(images), folder / "4d.seq.nrrd")
    write_nifti_mask(folder / "gtv.nii.gz", pictures[0].mask, grid)


def write_series(ct: Volume, image: pydicom.Dataset, phase: int, folder: Path) -> None:
    image.SeriesInstanceUID, image.SeriesDescription = f"2.25.{phase + 1}", f"Gated, {10 * phase}%"
    image.PixelSpacing, image.SliceThickness = SPACING_MM[1:].tolist(), SPACING_MM[0]
    image.RescaleIntercept, image.PixelRepresentation = 0, 1
    for number, pixels in enumerate(ct.array):
        image.SOPInstanceUID, image.PixelData = f"2.25.{phase + 1}.{number}", pixels.astype("<i2").tobytes()
        image.ImagePositionPatient = [f"{mm:.6f}" for mm in ct.grid.to_lps((number, 0, 0))]
        image.save_as(folder / f"{phase}-{number}.dcm")


def measure(arguments: Sequence[object], output: Path) -> str:
    command = [sys.executable, "-m", "LungCancerSegLib.cli", "itv", *map(str, arguments), "-o", str(output)]
    wall = time.perf_counter()
    _, status, used = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    wall, cpu = time.perf_counter() - wall, used.ru_utime + used.ru_stime
    if status:
        raise SystemExit("The command failed.")
    stages = json.loads((output / "report.json").read_bytes())["timings_s"]
    return f"{wall:5.1f} s{cpu:6.1f} s CPU{used.ru_maxrss / 1e3:6.0f} MB; stages, s: {stages}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="where the 4 GB of phases stay for the next run")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, output = arguments.keep or Path(scratch), Path(scratch) / "out"
        if not (folder / "gtv.nii.gz").exists():
            # In a process of its own, as a child's peak memory starts at its parent's.
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                pool.submit(prepare, arguments.data, folder).result()
        for form in FORMS:
            print(f"{form:<16}", measure([folder / form, "--start", folder / "gtv.nii.gz"], output), flush=True)
        print(f"{'dicom, searched':<16}", measure([folder / "dicom"], output))


if __name__ == "__main__":
    main()
