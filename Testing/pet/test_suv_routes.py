"""Where a header has two routes to SUV, the right one is taken or both are named. One odd slice changes nothing."""

import numpy as np
import pytest
from synthetic_dicom import save_all
from synthetic_pet import F18_S, bq_ml, pet_slices, reference_suv, write_pet

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.pet import read_pet
from LungCancerSegLib.files.pet_calibration import calibrate

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

PHILIPS, GE, SIEMENS = ({"Manufacturer": name} for name in ("Philips Medical Systems", "GE MEDICAL SYSTEMS", "SIEMENS"))
START, START_TIME = "RadiopharmaceuticalStartDateTime", "RadiopharmaceuticalStartTime"
MEAN_ACTIVITY_S = 149.605
LATE_BED = {"AcquisitionTime": "110001", "FrameReferenceTime": 1_320_000}
TWO_BEDS = {"AcquisitionTime": ("110000", "110500"), "FrameReferenceTime": (149_605, 449_605)}
LATE_BEDS = {"AcquisitionTime": ("112000", "112500"), "FrameReferenceTime": (1_349_605, 1_649_605)}
ONE_TIME = {"FrameReferenceTime": (149_605, 1_349_605)}
REWRITTEN = {"SeriesTime": "140000"}
UNCORRECTED = {"DecayCorrection": "NONE"}


def factors(suv_per_bq_ml=None):
    """Philips' two, for counts of 3 Bq/ml."""
    to_suv = 3 * (suv_per_bq_ml or 1 / bq_ml())
    return PHILIPS | {"private": {0x70531000: ("DS", f"{to_suv:.7g}"), 0x70531009: ("DS", "3")}}


def counts():
    return {"Units": "CNTS", "per_suv": bq_ml() / 3}


def decay_factors(*bed_starts_s):
    return {"DecayFactor": tuple(round(2 ** ((start + MEAN_ACTIVITY_S) / F18_S), 5) for start in bed_starts_s)}


def ge_time(clock):
    return GE | {"private": {0x0009100D: ("DT", f"20250101{clock}")}}


def siemens_time(clock):
    return SIEMENS | {"private": {0x00711022: ("DT", f"20250101{clock}")}}


def measured(*bed_starts_s):
    return {"per_suv": bq_ml(3600 + MEAN_ACTIVITY_S + np.array(bed_starts_s))}


DECIDED = {
    "Philips, a second late": factors() | LATE_BED,
    "Philips, a second late, in counts": factors() | LATE_BED | counts(),
    "Philips, a second late, without its factors": PHILIPS | LATE_BED,
    "another maker, half a minute late": LATE_BED | {"AcquisitionTime": "110030"},
    "a moment early": LATE_BED | {"AcquisitionTime": "105959.999995"},
    "a second late across midnight": LATE_BED
    | {"SeriesTime": "235959", "AcquisitionTime": "000000", START: None, START_TIME: "225959"},
    "Philips' factors, series time rewritten": factors() | LATE_BED | REWRITTEN,
    "Philips' factors, series time of a late bed": factors() | LATE_BEDS | {"SeriesTime": "112000"},
    "Philips' factors, weight removed": factors() | counts() | {"PatientWeight": None},
    "one time for all beds, series time rewritten": ONE_TIME | REWRITTEN,
    "one time for all beds, not corrected": ONE_TIME | UNCORRECTED | measured(0, 1200),
    "one time for all beds, not corrected, GE": GE
    | UNCORRECTED
    | measured(0, 1200)
    | {"FrameReferenceTime": (0, 1_200_000)},
    "one time, a late bed and its decay factor": GE | decay_factors(1200, 1200) | {"FrameReferenceTime": 1_200_000},
    "first beds cut off": LATE_BEDS,
    "frame reference time from 0": REWRITTEN | TWO_BEDS | {"Manufacturer": "CPS", "FrameReferenceTime": (0, 300_000)},
    "decay factor for the series time": LATE_BEDS
    | decay_factors(1200, 1500)
    | {"FrameReferenceTime": (149_605, 449_605)},
    "decay factor against an early series time": TWO_BEDS | decay_factors(0, 300) | {"SeriesTime": "104000"},
    "decay factor against a late series time": LATE_BEDS | decay_factors(1200, 1500) | {"SeriesTime": "112000"},
    "decay factor alone": LATE_BEDS | decay_factors(1200, 1500) | REWRITTEN | {"FrameReferenceTime": None},
    "decay factor of 1 throughout": LATE_BEDS | {"DecayFactor": 1},
    "decay factor within each bed only": TWO_BEDS | decay_factors(0, 0),
    "decay factor to the injection": TWO_BEDS
    | decay_factors(3600, 3900)
    | {"DecayCorrection": "ADMIN", "per_suv": bq_ml(0)},
    "GE's time against an early series time": ge_time("110000") | {"SeriesTime": "104000", "FrameReferenceTime": 0},
    "Siemens' time against that of a late bed": siemens_time("110000")
    | {"SeriesTime": "112000", "AcquisitionTime": "112000", "FrameReferenceTime": 1_349_605},
    "a maker's time that is no time": GE | {"private": {0x0009100D: ("LO", "removed")}},
    "injection's date and time set to midnight": {START: "20250101000000"},
    "injection's time set to midnight": {START_TIME: "000000"},
    "injection's time rounded": {START_TIME: "1001"},
}

UNDECIDED = {
    "Philips' factors and another weight": (factors() | {"PatientWeight": 80}, "weight, dose and times.*7053,1000"),
    "Philips' factors and another dose, in counts": (factors(1.2 / bq_ml()) | counts(), "dose and times.*7053,1009"),
    "Philips' factors from an impossible weight": (factors() | {"PatientWeight": 1}, "which no patient has"),
    "Philips, one time, series time rewritten": (PHILIPS | LATE_BED | REWRITTEN, "Frame Reference.*Acquisition Time"),
    "an early series time": (TWO_BEDS | {"SeriesTime": "104000"}, "11:00:00 by its Frame Ref.*10:40:00 by its Series"),
    "series time of a late bed": (LATE_BEDS | {"SeriesTime": "112000"}, "Series Time.*Frame Reference Time"),
    "an early series time and nothing else": (
        {"SeriesTime": "104000", "FrameReferenceTime": None},
        "Series Time.*Acquisition Time",
    ),
    "frame reference time from a rewritten series time": (
        {"SeriesTime": "113000", "FrameReferenceTime": -1_650_395},
        "Frame Reference Time.*Acquisition Time",
    ),
    "decay factor to the injection": (TWO_BEDS | decay_factors(3600, 3900), "Series Time.*Decay Factor"),
    "decay factor to the start": (
        TWO_BEDS | decay_factors(0, 300) | {"DecayCorrection": "ADMIN"},
        "Decay Correction.*Decay Factor",
    ),
    "GE's time alone": (ge_time("103000") | {"FrameReferenceTime": 0}, "GE scan time.*Series Time"),
    "Siemens' time alone": (siemens_time("103000") | LATE_BEDS, "Siemens decay.*Series Time"),
    "Siemens' time after the scan": (siemens_time("120000") | REWRITTEN, "Siemens decay.*Acquisition Time"),
    "two injection times": ({START: "20250101090000"}, "09:00 by its .*DateTime.*10:00 by its .*Start Time"),
    "two weights": ({"PatientWeight": (70, 80)}, "slices differ in Patient's Weight"),
    "two injections": ({START: None, START_TIME: ("100000", "103000")}, "slices differ in Radiopharmaceutical Start"),
}


def assert_has_suv(folder, suv=None):
    pet = read_pet(folder)
    np.testing.assert_allclose(pet.suv.array, (suv or reference_suv()).array, rtol=3e-4)
    assert not pet.warnings


@pytest.mark.parametrize("kind", DECIDED)
def test_the_route_that_is_known_to_be_right_is_taken(kind, tmp_path):
    assert_has_suv(write_pet(tmp_path, **DECIDED[kind]))


@pytest.mark.parametrize("kind", UNDECIDED)
def test_routes_that_disagree_are_both_named(kind, tmp_path):
    attributes, cause = UNDECIDED[kind]
    with pytest.raises(InputError, match=cause):
        read_pet(write_pet(tmp_path, **attributes))


def change(image, **attributes):
    """None removes an attribute."""
    tracer = image.RadiopharmaceuticalInformationSequence[0]
    for keyword, value in attributes.items():
        owner = tracer if keyword in tracer else image
        if value is None:
            owner.pop(keyword, None)
        else:
            setattr(owner, keyword, value)


SERIES = {
    "plain": TWO_BEDS,
    "rewritten": TWO_BEDS | REWRITTEN,
    "GE": ge_time("110000") | REWRITTEN | {"AcquisitionTime": "112000", "FrameReferenceTime": None},
    "Philips": factors() | LATE_BED | counts(),
    "not corrected": TWO_BEDS | UNCORRECTED | measured(0, 300),
    "lean mass": {"Units": "GML", "SUVType": "LBM", "per_suv": 57.8 / 70},
}
ABSENT = (
    *("PatientWeight", "PatientSize", "PatientSex", "Manufacturer", "Units", "SUVType", "CorrectedImage"),
    *("DecayCorrection", "SeriesDate", "SeriesTime", "AcquisitionDate", "AcquisitionTime", "ActualFrameDuration"),
    *("FrameReferenceTime", "RescaleIntercept", "RadiopharmaceuticalInformationSequence"),
)
ODDITIES = {
    "absent": dict.fromkeys(ABSENT),
    "empty": dict.fromkeys(ABSENT[:-1], ""),
    "zero": {"PatientWeight": 0, "RadionuclideTotalDose": 0, "FrameReferenceTime": 0, "ActualFrameDuration": 0},
    "rounded": {"PatientWeight": 72, "RadionuclideTotalDose": 3.7e8, "RadionuclideHalfLife": 6600, "PatientSize": 1.8},
    "a second off": {"SeriesTime": "110001", START_TIME: "100001"},
    "another day": {"AcquisitionDate": "19000101", "SeriesDate": "19000101"},
    "no time of day": {"AcquisitionTime": "000000", "SeriesTime": "000000"},
    "fewer corrections": {"CorrectedImage": ["DECY"]},
}


@pytest.mark.parametrize("oddity", ODDITIES)
@pytest.mark.parametrize("series", SERIES)
def test_one_odd_slice_changes_nothing(series, oddity, tmp_path):
    for index in (0, 4):
        slices = pet_slices(**SERIES[series])
        change(slices[index], **ODDITIES[oddity])
        if oddity == "absent":
            slices[index].remove_private_tags()
        assert_has_suv(save_all(slices, tmp_path / str(index)))


@pytest.mark.parametrize("slope", [0, -1, 1e30, "", None])
def test_an_empty_slice_may_have_any_slope(slope, tmp_path):
    suv = reference_suv()
    suv.array[0] = 0
    slices = pet_slices(suv)
    change(slices[0], RescaleSlope=slope)
    assert_has_suv(save_all(slices, tmp_path), suv)
    assert calibrate(suv.with_array(suv.array * bq_ml()), [tmp_path]).slopes[1] == pytest.approx(1 / bq_ml(), rel=1e-3)


@pytest.mark.parametrize("slope", [0, None])
def test_a_slice_that_may_hold_the_maximum_needs_a_slope(slope, tmp_path):
    slices = pet_slices()
    change(slices[2], RescaleSlope=slope)
    with pytest.raises(InputError, match="Rescale Slope"):
        read_pet(save_all(slices, tmp_path))


@pytest.mark.parametrize("corrections", ["", None])
def test_a_pet_that_lists_no_corrections_has_a_warning_on_every_route(corrections, tmp_path):
    pet = read_pet(write_pet(tmp_path, CorrectedImage=corrections))
    assert [warning.kind for warning in pet.warnings] == ["attenuation_unknown"]
    assert calibrate(pet.suv, [tmp_path]).warnings == pet.warnings
