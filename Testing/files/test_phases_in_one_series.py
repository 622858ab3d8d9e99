"""Slices that share a series and their positions are dealt out to phases only as their headers say."""

import numpy as np
import pytest
from synthetic_dicom import ct_slices, enhanced, phantom, save, save_all

from LungCancerSegLib import Grid, InputError, find_phases, read_ct

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pydicom")
COUNT, SLICES = 4, 6
CTS = [phantom(Grid.axial((SLICES, 24, 24), (6, 2, 2)), seed) for seed in range(COUNT)]
STARTS = [0, 0, 3, 3, 1, 1]
"""The phase at which each position's cine scan began."""


def turn(phase, k):
    return (phase - STARTS[k]) % COUNT


def cine_time(phase, k):
    return {"AcquisitionTime": f"12{k // 2:02}0{turn(phase, k)}.5"}


def blocks(phase, k):
    return {"InstanceNumber": SLICES * phase + k + 1}


def images(*tags, lacking=()):
    """Each of `tags` gives attributes from the phase and the slice's number. Instance numbers restart by default."""
    found = []
    for phase, ct in enumerate(CTS):
        for k, image in enumerate(ct_slices(ct, SeriesInstanceUID="1.9", FrameOfReferenceUID="1.8")):
            for each in tags:
                image.update(each(phase, k))
            if (phase, k) not in lacking:
                found.append(image)
    return found


def assert_whole(breathing):
    for phase, ct in zip(breathing.phases, CTS, strict=True):
        assert np.array_equal(phase.read().ct.array, ct.array)


@pytest.mark.parametrize(
    "tags",
    [
        [blocks],
        [lambda n, k: {"ImageComments": f"T={25 * n}%, Müller"}],
        [lambda n, k: {"ImageComments": f"Phase {n + 1}"}],
        [lambda n, k: {"TriggerTime": 900 * n + 7 * k}],
        [lambda n, k: {"NominalRespiratoryTriggerDelayTime": 900.0 * n}],
        [lambda n, k: {"AcquisitionTime": f"1200{n}{k}"}],
        [lambda n, k: {"AcquisitionTime": "120000", "ContentTime": f"12010{n}"}],
        [cine_time, blocks],
        [cine_time, lambda n, k: {"TemporalPositionIdentifier": n + 1}],
        [cine_time, lambda n, k: {"ImageComments": f"{25 * n}%", "AcquisitionNumber": turn(n, k)}],
        [blocks, lambda n, k: {"ImageComments": f"{25 * n + k % 3}%"}],
    ],
)
def test_whatever_tells_the_phases_apart_gives_whole_phases_in_order(tmp_path, tags):
    assert_whole(find_phases(save_all(images(*tags), tmp_path)))


def test_the_frames_of_one_file_are_phases_if_they_come_in_blocks(tmp_path):
    assert_whole(find_phases(save(enhanced(images()), tmp_path / "all.dcm")))


@pytest.mark.parametrize(
    ("tags", "cause"),
    [
        ([], "do not say which breathing phase"),
        ([lambda n, k: {"InstanceNumber": COUNT * k + n}], "do not say which breathing phase"),
        ([cine_time], "one couch position after another"),
        ([cine_time, lambda n, k: blocks(turn(n, k), k)], "one couch position after another"),
        ([cine_time, lambda n, k: {"AcquisitionNumber": turn(n, k)}], "one couch position after another"),
        ([cine_time, lambda n, k: {"TemporalPositionIdentifier": turn(n, k)}], "one couch position after another"),
    ],
)
def test_a_series_whose_headers_do_not_say_is_refused(tmp_path, tags, cause):
    save_all(images(*tags), tmp_path)
    for read in (find_phases, read_ct):
        with pytest.raises(InputError, match=cause):
            read(tmp_path)


@pytest.mark.parametrize("lost", [(0, 3), (1, 0), (2, 5)])
def test_a_lost_image_moves_no_other_into_its_phase(tmp_path, lost):
    breathing = find_phases(save_all(images(blocks, lacking=[lost]), tmp_path))
    for number, phase in enumerate(breathing.phases):
        numbers = [item.file.instance_number for item in phase.series.slices]
        assert numbers == [SLICES * number + k + 1 for k in range(SLICES) if (number, k) != lost]


def test_a_volume_that_was_stitched_from_several_phases_is_refused(tmp_path):
    named = images(lambda n, k: {"ImageComments": f"{25 * n}%"})
    with pytest.raises(InputError, match="different breathing phases"):
        read_ct(save_all([named[SLICES * STARTS[k] + k] for k in range(SLICES)], tmp_path))


def test_an_average_in_the_series_is_no_phase(tmp_path):
    average = ct_slices(phantom(CTS[0].grid, 9), SeriesInstanceUID="1.9", FrameOfReferenceUID="1.8")
    for image in average:
        image.ImageComments = "Average"
    breathing = find_phases(save_all(images(lambda n, k: {"ImageComments": f"{25 * n}%"}) + average, tmp_path))
    assert_whole(breathing)
    assert [each.kind for each in breathing.average.read().warnings] == ["average"]
    assert breathing.phases[0].read().warnings == ()
