"""Random chains of commands over moved, swapped and incomplete inputs. No wrong contour may leave in silence."""

import itertools
import random
from collections import Counter

import numpy as np
import pydicom
import pytest
import shapes
from pydicom import uid
from synthetic_dicom import write_ct

from LungCancerSegLib import Grid, Volume, read_ct, read_segments
from LungCancerSegLib.cli.main import main
from LungCancerSegLib.files.contours.conventions import is_igtv
from LungCancerSegLib.imaging.resample import resample
from LungCancerSegLib.review.export.contour_checks import MINOR

pytestmark = pytest.mark.slow

GRID = Grid.axial((32, 44, 48), (3, 1.5, 1.5))
PERCENTS = (0, 17, 33, 50, 67, 83)
PLACES = {"A": np.array([24, 30, 48]), "B": np.array([44, 40, 42])}
SHIFTS_MM = {"copy": (0, 0, 0), "up": (0, 0, 15), "aside": (9, 0, 0)}
RADIUS_MM, CHAINS = 9, 24


def centre(patient, percent):
    return PLACES[patient] - (0, 0, 8 * np.cos(percent * np.pi / 50))


def tumour(patient, percent):
    return shapes.ball(GRID, centre(patient, percent), RADIUS_MM)


def lung(patient, percent):
    """A piece of lung, with the chest wall on another side in each patient."""
    x, y, _ = np.moveaxis(shapes.voxel_centres(GRID), -1, 0)
    hu = np.where(tumour(patient, percent).array | (x > 56 if patient == "A" else y < 12), 35, -850)
    noise = np.random.default_rng([ord(patient), percent]).normal(0, 20, GRID.shape)
    return Volume((hu + noise).astype(np.int16), GRID)


def shifted(volume, shift_mm):
    affine = volume.grid.affine.copy()
    affine[:3, 3] += shift_mm
    return Volume(volume.array, Grid(volume.grid.shape, affine))


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """Each scan's path, and where its tumour lies in it, by patient, phase and form."""
    folder, scans = tmp_path_factory.mktemp("world"), {}
    for patient in PLACES:
        header = {
            "PatientID": patient,
            "FrameOfReferenceUID": uid.generate_uid(),
            "StudyInstanceUID": uid.generate_uid(),
        }
        for percent in PERCENTS:
            ct, place = lung(patient, percent), centre(patient, percent)
            path = write_ct(folder / patient / str(percent), ct, SeriesDescription=f"T={percent}%", **header)
            scans[patient, percent, "dicom"] = path, place
            for form, shift_mm in SHIFTS_MM.items():
                path = shapes.save(shifted(ct, shift_mm), folder / f"{patient}-{form}" / f"ct_{percent}%.nii")
                scans[patient, percent, form] = path, place + shift_mm
    return scans


class Chain:
    """A person who works on patient A's first phase, and now and then picks the wrong thing."""

    def __init__(self, world, folder, seed):
        self.world, self.random, self.log = world, random.Random(seed), []
        self.outputs = (folder / f"{seed}-{number}" for number in itertools.count())
        self.contour = None

    def run(self, *words):
        self.log.append(" ".join(map(str, words)))
        return main(list(map(str, words))) == 0

    def slips(self):
        return self.random.random() < 0.3

    def scan(self, forms=("dicom", "copy")):
        key = ["A", 0, self.random.choice(forms)]
        if self.slips():
            part = self.random.randrange(2 + (len(forms) > 1))
            key[part] = ["B", self.random.choice(PERCENTS[2:5]), self.random.choice(["up", "aside"])][part]
        return tuple(key)

    def step(self, output, *words, file=""):
        if self.run(*words, "-o", output):
            self.contour = output / file

    def segment(self):
        path, place = self.world[self.scan()]
        self.step(next(self.outputs), "segment", path, "--at", *place, file="candidates.seg.nrrd")

    def refine(self):
        path, place = self.world[self.scan()]
        output = next(self.outputs).with_suffix(self.random.choice([".seg.nrrd", ".nii.gz"]))
        self.step(output, "refine", path, "--start", self.contour, "--include", *place)

    def itv(self):
        patient, _, form = self.scan()
        keys = [(patient, percent, form) for percent in PERCENTS]
        if self.slips():
            strange = [*keys[:3], ("B", 50, form), *keys[4:]], [*keys[:3], (patient, 50, "aside"), *keys[4:]]
            keys = self.random.choice([keys[:2], keys[:3], [keys[0], keys[1], keys[5]], *strange])
        phase = ["--phase", self.random.choice(PERCENTS)] if self.slips() else []
        paths = [self.world[key][0] for key in keys]
        self.step(next(self.outputs), "itv", *paths, "--start", self.contour, *phase, file="itv.seg.nrrd")

    def export(self):
        """What became of it. Fails if it left the tumour, or a part of the breath, without a word."""
        patient, percent, _ = key = self.scan(forms=["dicom"])
        ct, file = self.world[key][0], next(self.outputs).with_suffix(".dcm")
        words = ("export", self.contour, "--ct", ct, "-o", file)
        if not (self.run(*words) or self.run(*words, "--acknowledge")):
            assert not file.exists()
            return "refused"
        (segment,) = read_segments(file, read_ct(ct))
        if any(warning.kind not in (*MINOR, "uncertain_border", "one_phase") for warning in segment.warnings):
            assert "WARNINGS" in pydicom.dcmread(file).StructureSetROISequence[0].ROIDescription
            return "warned"
        truth = np.any([tumour(patient, each).array for each in (PERCENTS if is_igtv(segment) else [percent])], 0)
        drawn = resample(segment.mask, GRID, "nearest").array
        assert 2 * (truth & drawn).sum() / (truth.sum() + drawn.sum()) > 0.8, "\n".join(self.log)
        return "right IGTV" if is_igtv(segment) else "right GTV"


@pytest.mark.long
def test_every_export_lies_on_the_tumour_or_is_refused_or_carries_its_warning(
    world, tmp_path, default_segmenter, monkeypatch
):
    # Loading the networks for each command would take most of the time.
    monkeypatch.setattr("LungCancerSegLib.pipeline.segmenter.LoadedModel", lambda *_: default_segmenter._loaded_model)
    monkeypatch.setattr("LungCancerSegLib.cli.loading.LoadedModel", lambda *_: default_segmenter._loaded_model)
    outcomes = Counter()
    for seed in range(CHAINS):
        chain = Chain(world, tmp_path, seed)
        chain.segment()
        outcomes[chain.export()] += 1
        for command in chain.random.choices([chain.refine, chain.itv], k=3):
            command()
            outcomes[chain.export()] += 1
    assert min(outcomes[each] for each in ("right GTV", "right IGTV", "warned", "refused")) >= 2, outcomes
