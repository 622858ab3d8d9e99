"""Every kind of header that the IBSI's reference objects have gives the right SUV, or is refused by name."""

from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom import uid
from shapes import save as save_volume
from synthetic_dicom import item, save, save_all, write_ct
from synthetic_pet import F18_S, bq_ml, enhanced_pet, pet_slices, reference_suv, write_pet

from LungCancerSegLib.analysis.uptake import uptake_of
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.contours.read_segments import read_segments
from LungCancerSegLib.files.dicom.pet import suv_fields
from LungCancerSegLib.files.dicom.pet.suv_decay import dose_shares_left
from LungCancerSegLib.files.pet import read_pet
from LungCancerSegLib.imaging.resample import resample

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

GA68_S, ZR89_S = 4057.7, 282_276
MEAN_ACTIVITY_S = 149.605
"""Into a bed position of 300 s, for fluorine-18."""
PHILIPS = {"Manufacturer": "Philips Medical Systems", "Units": "CNTS"}
REWRITTEN = {"SeriesTime": "113000", "AcquisitionTime": ("110200", "110700")}
UNCORRECTED = {"DecayCorrection": "NONE", "AcquisitionTime": ("110000", "110500")}
WHEN_MEASURED = bq_ml((3600 + MEAN_ACTIVITY_S, 3900 + MEAN_ACTIVITY_S))
AFTER_MIDNIGHT = {"SeriesTime": "003000", "AcquisitionTime": "003000", "RadiopharmaceuticalStartTime": "233000"}
ZR89 = {"RadionuclideHalfLife": ZR89_S}
START, START_TIME = "RadiopharmaceuticalStartDateTime", "RadiopharmaceuticalStartTime"


def normalised(suv_type, sex, mass_kg):
    return {"Units": "GML", "SUVType": suv_type, "PatientSex": sex, "per_suv": mass_kg / 70}


KINDS = {
    "activity, a slope for each slice": {},
    "body weight, with no weight": {"Units": "GML", "per_suv": 1, "PatientWeight": None},
    "James 128, male": normalised("LBMJAMES128", "M", 56.52),
    "James 128, female": normalised("LBMJAMES128", "F", 51.22),
    "James 128, other": normalised("LBMJAMES128", "O", 53.87),
    "James 120": normalised("LBM", "M", 57.8),
    "Janmahasatian, male": normalised("LBMJANMA", "M", 55.857),
    "Janmahasatian, female": normalised("LBMJANMA", "F", 45.197),
    "Janmahasatian, other": normalised("LBMJANMA", "O", 50.527),
    "ideal weight, male": normalised("IBW", "M", 72.38),
    "ideal weight, female": normalised("IBW", "F", 66.43),
    "ideal weight, other, height in cm": normalised("IBW", "O", 69.405) | {"PatientSize": 175},
    "surface area": {"Units": "CM2ML", "SUVType": "BSA", "per_suv": 18_481 / 70_000},
    "Philips SUV factor": PHILIPS | {"per_suv": 2000, "private": {0x70531000: ("DS", "0.0005")}},
    "Philips activity factor": PHILIPS | {"per_suv": bq_ml() / 3, "private": {0x70531009: ("DS", "3")}},
    "Philips factor in a moved block": PHILIPS
    | {
        "per_suv": 2000,
        "private": {
            0x70530010: ("LO", "Another"),
            0x70530011: ("LO", "Philips PET Private Group"),
            0x70531000: ("DS", "7"),
            0x70531100: ("DS", "0.0005"),
        },
    },
    "dose in MBq": {"RadionuclideTotalDose": 368.08},
    "weight in grams": {"PatientWeight": 70_000},
    "corrected to the injection": {"DecayCorrection": "ADMIN", "per_suv": bq_ml(0), START: None, START_TIME: None},
    "series time is the first bed's": {"AcquisitionTime": ("110000", "110500"), "FrameReferenceTime": None},
    "series time rewritten": REWRITTEN | {"FrameReferenceTime": (269_605, 569_605)},
    "series time rewritten, GE": REWRITTEN
    | {"Manufacturer": "GE MEDICAL SYSTEMS", "FrameReferenceTime": (120_000, 420_000)},
    "series time rewritten, a maker with GE in its name": REWRITTEN
    | {"Manufacturer": "Image Works", "FrameReferenceTime": (269_605, 569_605)},
    "GE's own time": REWRITTEN | {"Manufacturer": "GEMS", "private": {0x0009100D: ("DT", "20250101110000.00")}},
    "Siemens' own time, its date not anonymised": REWRITTEN
    | {"Manufacturer": "SIEMENS", "private": {0x00711022: ("DT", "20190607110000.000000")}},
    "not corrected for decay": UNCORRECTED | {"per_suv": WHEN_MEASURED},
    "not corrected for decay, Philips counts": UNCORRECTED
    | PHILIPS
    | {"per_suv": WHEN_MEASURED / 2, "private": {0x70531009: ("DS", "2")}},
    "injection with its date only": {START_TIME: None},
    "injection without a date": {START: None},
    "injection whose date has no time": {START: "20250101"},
    "times with colons": {START: None, START_TIME: "10:00:00"},
    "injection in UTC": {START: "20250101090000+0000", "TimezoneOffsetFromUTC": "+0100"},
    "midnight, without a date": AFTER_MIDNIGHT | {START: None},
    "midnight, with a date": AFTER_MIDNIGHT | {START: "20241231233000"},
    "midnight, with anonymised dates": AFTER_MIDNIGHT | {START: "20241231233000", "AcquisitionDate": "19600101"},
    "midnight between two beds": {
        START: None,
        START_TIME: "225800",
        "SeriesTime": "235800",
        "AcquisitionTime": ("235800", "000300"),
        "AcquisitionDate": ("20250101", "20250102"),
    },
    "gallium-68": {"RadionuclideHalfLife": GA68_S, "per_suv": bq_ml(3600, GA68_S)},
    "zirconium-89 after three days": ZR89 | {START: "20241229110000", "per_suv": bq_ml(3 * 86_400, ZR89_S)},
}

REFUSALS = {
    "no weight": ({"PatientWeight": None}, "no Patient's Weight"),
    "weight 0": ({"PatientWeight": 0}, r"Weight \(0010,1030\) is 0"),
    "weight 1": ({"PatientWeight": 1}, "Weight .* which no patient has"),
    "no sex": (normalised("IBW", None, 70), "no Patient's Sex"),
    "unknown sex": (normalised("IBW", "X", 70), "Sex .* is X"),
    "no height": (normalised("IBW", "M", 70) | {"PatientSize": None}, "no Patient's Size"),
    "height 0": (normalised("IBW", "M", 70) | {"PatientSize": 0}, "Size .* is 0"),
    "unknown SUV type": (normalised("LEAN", "M", 70), "SUV Type .* is LEAN"),
    "units against type": ({"Units": "CM2ML", "SUVType": "BW"}, "contradict"),
    "counts": (PHILIPS, "CNTS, with no usable Philips scale factor"),
    "another maker's private tag": ({"Units": "CNTS", "private": {0x70531000: ("DS", "2")}}, "CNTS"),
    "proportional counts": ({"Units": "PROPCNTS"}, "are PROPCNTS"),
    "no units": ({"Units": None}, "no Units"),
    "mixed units": ({"Units": ("BQML", "GML")}, "differ in Units"),
    "no slope": ({"RescaleSlope": None}, "no Rescale Slope"),
    "no dose": ({"RadionuclideTotalDose": None}, "no Radionuclide Total Dose"),
    "negative dose": ({"RadionuclideTotalDose": -3}, "Dose .* is -3"),
    "dose in kBq": ({"RadionuclideTotalDose": 368_080}, "no dose in Bq or in MBq"),
    "no tracer": ({"RadiopharmaceuticalInformationSequence": None}, "no Radiopharmaceutical Information"),
    "no half-life": ({"RadionuclideHalfLife": None}, "no Radionuclide Half Life"),
    "no decay correction stated": ({"DecayCorrection": None}, "no Decay Correction"),
    "no duration": (REWRITTEN | {"ActualFrameDuration": None}, "no Actual Frame Duration"),
    "beds that disagree": (REWRITTEN | {"FrameReferenceTime": (0, 1_500_000)}, "disagree on when the scan began"),
    "no injection time": ({START: None, START_TIME: None}, "no Radiopharmaceutical Start Time"),
    "malformed time": ({START: None, START_TIME: "256100"}, "Start Time .* not a valid"),
    "injection after the scan": ({START: "20250101113000"}, "11:30, does not fit a scan at 11:00"),
    "injection hours after the scan": ({START: None, START_TIME: "130000"}, "13:00, does not fit"),
    "unknown time zone": ({START: "20250101090000+0000"}, "different time zones"),
    "long half-life, no date": (ZR89 | {START: None}, "so long a half-life"),
    "long half-life, anonymised date": (ZR89 | {START: "19600101110000"}, "so long a half-life"),
    "no attenuation correction": ({"CorrectedImage": ["DECY"]}, "not corrected for attenuation"),
}


def assert_is_the_reference(pet):
    assert pet.suv.grid.matches(reference_suv().grid)
    np.testing.assert_allclose(pet.suv.array, reference_suv().array, rtol=2e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_header_gives_the_true_suv(kind, tmp_path):
    syntax = uid.ImplicitVRLittleEndian if "private" in KINDS[kind] else uid.ExplicitVRLittleEndian
    assert_is_the_reference(read_pet(save_all(pet_slices(**KINDS[kind]), tmp_path, syntax=syntax)))


@pytest.mark.parametrize("kind", REFUSALS)
def test_a_header_that_leaves_the_suv_open_is_refused_by_name(kind, tmp_path):
    attributes, cause = REFUSALS[kind]
    with pytest.raises(InputError, match=cause):
        read_pet(write_pet(tmp_path, **attributes))


CORRECTED = {"DecayCorrected": "YES", "DecayCorrectionDateTime": "20250101110000"}
REFERRED = [{"FrameReferenceDateTime": f"2025010111{time}"} for time in ("0229.605", "0729.605")]
TIMED = [{"FrameAcquisitionDateTime": f"20250101110{minute}00", "FrameAcquisitionDuration": 3e5} for minute in (0, 5)]


@pytest.mark.parametrize(
    ("unit", "per_suv", "contents", "attributes"),
    [
        ("Bq/ml", bq_ml(), REFERRED, CORRECTED),
        ("g/ml{SUVbw}", 1, TIMED, CORRECTED),
        ("Bq/ml", WHEN_MEASURED, REFERRED, {"DecayCorrected": "NO"}),
        ("Bq/ml", WHEN_MEASURED, TIMED, {"DecayCorrected": "NO"}),
    ],
)
def test_enhanced_pet_gives_the_true_suv(unit, per_suv, contents, attributes, tmp_path):
    image = enhanced_pet(pet_slices(per_suv=per_suv, RadionuclideTotalDose=368.08), unit, contents, **attributes)
    pet = read_pet(save(image, tmp_path / "pet.dcm"))
    assert_is_the_reference(pet)
    assert not pet.warnings


def test_enhanced_pet_in_counts_or_in_pieces_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"is \{counts\}"):
        read_pet(save(enhanced_pet(pet_slices(), "{counts}", **CORRECTED), tmp_path / "counts.dcm"))
    image = enhanced_pet(pet_slices(), "Bq/ml", **CORRECTED)
    mappings = image.PerFrameFunctionalGroupsSequence[2].RealWorldValueMappingSequence
    mappings.append(mappings[0])
    with pytest.raises(InputError, match="several pieces"):
        read_pet(save(image, tmp_path / "pieces.dcm"))


def test_the_corrected_series_is_taken_from_a_whole_study(tmp_path):
    write_ct(tmp_path / "ct")
    write_pet(tmp_path / "nac", CorrectedImage=["DECY"], Units="PROPCNTS")
    write_pet(tmp_path / "ac", SeriesNumber=4)
    assert_is_the_reference(read_pet(tmp_path))
    write_pet(tmp_path / "late", SeriesNumber=5, per_suv=1)
    with pytest.raises(InputError, match="2 PET series"):
        read_pet(tmp_path)
    assert_is_the_reference(read_pet(tmp_path, "4"))
    with pytest.raises(InputError, match="no PET here, only CT"):
        read_pet(tmp_path / "ct")


@pytest.mark.parametrize(("kept_bytes", "cause"), [(None, "missing or unevenly spaced"), (-40, "truncated")])
def test_a_pet_with_a_lost_slice_is_refused(kept_bytes, cause, tmp_path):
    file = write_pet(tmp_path) / "PT2.dcm"
    file.write_bytes(file.read_bytes()[:kept_bytes]) if kept_bytes else file.unlink()
    with pytest.raises(InputError, match=cause):
        read_pet(tmp_path)


def test_the_remedy_names_the_pet_and_not_the_ct(tmp_path):
    with pytest.raises(InputError, match="the whole PET series"):
        read_pet(write_pet(tmp_path) / "PT2.dcm")


def test_a_volume_file_is_read_only_on_the_word_that_it_holds_suv(tmp_path):
    suv = reference_suv()
    with pytest.raises(InputError, match="does not state its units"):
        read_pet(save_volume(suv, tmp_path / "suv.nrrd"))
    assert_is_the_reference(read_pet(tmp_path / "suv.nrrd", is_suv=True))
    with pytest.raises(InputError, match="they are not SUV"):
        read_pet(save_volume(suv.with_array(suv.array * bq_ml()), tmp_path / "activity.nrrd"), is_suv=True)


MOMENTS = st.datetimes(datetime(1990, 1, 1), datetime(2060, 1, 1))


@given(
    MOMENTS,
    st.integers(0, 5 * 3600),
    st.sampled_from(["%H%M%S.%f", "%H:%M:%S.%f "]),
    st.none() | st.integers(-9000, 9000),
)
def test_the_delay_is_right_at_any_time_of_day_and_however_the_dates_were_shifted(
    injection, delay_s, style, shift_days
):
    scan = injection + timedelta(seconds=delay_s)
    tracer = item(RadionuclideHalfLife=F18_S, RadiopharmaceuticalStartTime=injection.strftime(style))
    if shift_days is not None:
        tracer.RadiopharmaceuticalStartDateTime = f"{injection + timedelta(shift_days):%Y%m%d%H%M%S.%f}"
    frame = item(DecayCorrection="START", RadiopharmaceuticalInformationSequence=[tracer])
    frame.AcquisitionDate = f"{scan:%Y%m%d}"
    frame.SeriesTime = frame.AcquisitionTime = scan.strftime(style)
    assert dose_shares_left([frame]) == [pytest.approx(2 ** (-delay_s / F18_S))]


@given(MOMENTS, st.sampled_from([12, 14, 16, 21]), st.sampled_from(["", "+0000", "-0530", "+1300"]))
def test_a_date_and_time_is_read_to_whatever_precision_it_has(written, length, zone):
    read = suv_fields.moment(f"{written:%Y%m%d%H%M%S.%f}"[:length] + zone, "time")
    assert f"{read:%Y%m%d%H%M%S.%f}"[:length] == f"{written:%Y%m%d%H%M%S.%f}"[:length]
    assert f"{read:%z}" == zone


@given(st.text("0123456789.:+- T", max_size=26) | MOMENTS.map(lambda moment: f"{moment:%Y%m%d %H%M}"))
def test_any_text_is_read_as_its_own_digits_or_refused(value):
    try:
        read = suv_fields.moment(value, "time")
    except InputError:
        read = None
    assert read is None or value.strip().startswith(f"{read.year:04}{read:%m%d%H%M}")


@pytest.mark.slow
def test_the_ibsi_reference_objects(real_data):
    folders = sorted((real_data("pet/*") / "pet/IBSI-SUV").glob("DRO_*/"))
    assert len(folders) == 13
    for folder in folders:
        suv, (region,) = read_pet(folder / "PT").suv, read_segments(folder / "mask/DRO_mask.nii.gz")
        values = resample(suv, region.mask.grid, "nearest").array[region.mask.array]
        # That object's voxels are whole steps of 0.038 SUV.
        tolerance = 0.03 if folder.name == "DRO_2_3" else 0.001
        assert np.quantile(values, [0, 0.5, 1]) == pytest.approx([0.2, 1, 4], abs=tolerance), folder.name
        assert uptake_of(region.mask, suv).suv_max == values.max()
