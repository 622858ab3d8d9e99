"""The default model must do no worse than its card says, give or take 0.01."""

import numpy as np
import pytest

from LungCancerSegLib.analysis.metrics import dice
from LungCancerSegLib.analysis.tidying import crumbs_and_pinholes
from LungCancerSegLib.files.contours.read_segments import joined_mask, read_segments
from LungCancerSegLib.files.ct import read_ct
from LungCancerSegLib.imaging.resample import resample, union

pytestmark = pytest.mark.slow


def scores(segmenter, folder):
    """For each patient, the Dice of all candidates together and of the best one, their coverage and their crumbs."""
    by_patient = {}
    for image in sorted((folder / "images").glob("*.nii.gz")):
        ct = read_ct(image).ct
        masks = [candidate.mask for candidate in segmenter.segment(ct).candidates]
        tumour = joined_mask(read_segments(folder / "labels" / image.name))
        best = max((dice(mask, tumour) for mask in masks), default=0)
        joined = union(masks, ct.grid)
        coverage = resample(joined, tumour.grid, "nearest").array[tumour.array].mean() if tumour.array.any() else 1
        by_patient[image.name[:-7]] = dice(joined, tumour), best, coverage, crumbs_and_pinholes(joined)
    return by_patient


def test_the_test_crops(default_segmenter, real_data):
    by_patient = scores(default_segmenter, real_data("crops/test/*") / "crops/test")
    assert len(by_patient) == 60
    assert not by_patient.keys() & set(default_segmenter.model.manifest.training_patients)
    together, _, coverage, crumbs = np.mean([*by_patient.values()], axis=0)
    assert together >= 0.732
    assert coverage >= 0.78
    assert crumbs <= 1


def test_the_test_chests(default_segmenter, real_data):
    by_patient = scores(default_segmenter, real_data("chests/test/*") / "chests/test")
    with_a_tumour = [by_patient[name] for name in ("QIN-LSC-0049", "LIDC-IDRI-0001", "QIN-LUNG-01-0007")]
    together, best, *_ = np.mean(with_a_tumour, axis=0)
    assert together >= 0.794
    assert best >= 0.837


def hard_scan(real_data, name):
    """The CT, and the contour or the box that holds its tumour."""
    folder = real_data(f"hard/{name}*") / "hard"
    return read_ct(folder / f"images/{name}.nii.gz").ct, joined_mask(read_segments(folder / f"labels/{name}.nii.gz"))


@pytest.mark.parametrize(("name", "most_others"), [("interobs05", 1), ("4DLung-103", 0)], ids=["tongue", "hila"])
def test_the_tumour_ranks_first_and_anatomy_is_not_listed(default_segmenter, real_data, name, most_others):
    ct, tumour = hard_scan(real_data, name)
    first, *others = default_segmenter.segment(ct).candidates
    assert dice(first.mask, tumour) > 0.1
    assert len(others) <= most_others
    assert all(other.measurements.volume_cm3 < 1 for other in others)


def test_neither_the_kernel_nor_a_shift_changes_the_answer(default_segmenter, real_data):
    def only_volume_cm3(ct):
        (candidate,) = default_segmenter.segment(ct).candidates
        return candidate.measurements.volume_cm3

    soft, sharp = (hard_scan(real_data, f"Lung_Dx-A0002-{kernel}")[0] for kernel in ("B40f", "B70f"))
    shifted = soft.crop(tuple(slice(start, size) for start, size in zip((1, 3, 2), soft.grid.shape, strict=True)))
    volume_cm3 = only_volume_cm3(soft)
    assert only_volume_cm3(sharp) == pytest.approx(volume_cm3, rel=0.1)
    assert only_volume_cm3(shifted) == pytest.approx(volume_cm3, rel=0.05)
