"""A header that contradicts itself or its image is refused, an unlikely one has a warning, and a real one has none."""

import shutil

import numpy as np
import pydicom
import pytest
from synthetic_dicom import item
from synthetic_pet import DOSE_BQ, F18_S, bq_ml, write_pet

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.pet import SuvBasis, read_pet
from LungCancerSegLib.files.pet_calibration import calibrate
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.volume import Volume

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

GA68_S, ZR89_S = 4057.7, 282_276
FDG, PSMA = {"Radiopharmaceutical": "Fluorodeoxyglucose"}, {"Radiopharmaceutical": "PSMA-1007"}
DOSE, HALF_LIFE = "RadionuclideTotalDose", "RadionuclideHalfLife"


def body(litres=8.0, suv=0.7, hot_suv=8.0):
    """Even uptake, but for a tenth that is hot."""
    array = np.full((6, 8, 10), suv)
    array[..., 0] = hot_suv
    return Volume(array, Grid.axial(array.shape, (100 * (litres / array.size) ** (1 / 3),) * 3, (0, 0, 0)))


def nuclide(meaning, code="X"):
    return {"RadionuclideCodeSequence": [item(CodeValue=code, CodeMeaning=meaning)]}


def injected(clock, day="20250101"):
    return {"RadiopharmaceuticalStartDateTime": day + clock, "RadiopharmaceuticalStartTime": clock}


REFUSED = {
    "two doses": ({DOSE: (DOSE_BQ, DOSE_BQ / 2)}, "slices differ in Radionuclide Total Dose"),
    "another nuclide's half-life": (nuclide("^18^Fluorine") | {HALF_LIFE: GA68_S}, "Half Life.*67.6.*F-18.*109.8"),
    "a nuclide known by its code": (nuclide("", "C-111A1") | {HALF_LIFE: GA68_S}, "Half Life.*F-18"),
    "gallium with fluorine's half-life": (nuclide("Ga-68"), "Half Life.*Ga-68"),
    "FDG with gallium's half-life": ({HALF_LIFE: GA68_S}, "Half Life.*F-18"),
    "activity called SUV": ({"Units": "GML"}, "times the injected dose.*Units"),
    "activity called SUV, no weight": ({"Units": "GML", "PatientWeight": None}, "times the injected dose"),
    "injection nine hours early": (injected("021500"), "times the injected dose.*525 min"),
    "dose in mCi": ({DOSE: 10.5}, "times the injected dose.*10.5 MBq.*mCi"),
    "weight and height swapped": ({"PatientWeight": 175, "PatientSize": 0.7}, "Weight.*175 kg.*Size.*0.7 m"),
    "a tenth of the weight": ({"PatientWeight": 7}, "Weight.*7 kg.*Size.*1.75 m"),
    "no method of attenuation correction": ({"AttenuationCorrectionMethod": "NONE"}, "Corrected Image.*Method"),
    "decay factors without a correction": ({"DecayCorrection": "NONE", "DecayFactor": (1.02, 1.1)}, "Decay Factor"),
}
WARNED = {
    "ten times the dose": (body(), {DOSE: 10 * DOSE_BQ}, "unlikely_suv"),
    "a tenth of the dose": (body(3), {DOSE: DOSE_BQ / 10}, "unlikely_suv"),
    "a tenth of the weight, no height": (body(), {"PatientWeight": 7, "PatientSize": None}, "unlikely_suv"),
    "rather more than the dose": (body(70, 1.3, 1.3), PSMA, "unlikely_suv"),
    "injected as the scan began": (body(), injected("110000"), "unlikely_uptake_time"),
    "another tracer, injected as the scan began": (body(), PSMA | injected("110000"), "unlikely_uptake_time"),
    "FDG after seven hours": (body(), injected("040000") | {"per_suv": bq_ml(7 * 3600)}, "unlikely_uptake_time"),
    "described as uncorrected": (body(), {"SeriesDescription": "PET_NAC"}, "attenuation_unknown"),
}
REAL = {
    "infant": (body(6, 0.35, 4), {"PatientWeight": 6, "PatientSize": 0.62, "per_suv": bq_ml() * 70 / 6}),
    "obese": (body(40, 1.1), {"PatientWeight": 230, "PatientSize": 1.6, "per_suv": bq_ml() * 70 / 230}),
    "a height that is a placeholder": (body(), {"PatientSize": 0.01}),
    "brain": (body(4, 1.2, 40), {}),
    "total body, low dose": (body(70, 0.6, 5), {DOSE: DOSE_BQ / 30, "per_suv": bq_ml() / 30}),
    "delayed": (body(), injected("070000") | {"per_suv": bq_ml(4 * 3600)}),
    "first frame": (body(8, 0.01, 0.1), injected("110000") | {"SeriesType": ["DYNAMIC", "IMAGE"], "per_suv": bq_ml(0)}),
    "late frames summed": (
        body(),
        injected("110000") | {"AcquisitionTime": "115000", "FrameReferenceTime": 3_149_605, "per_suv": bq_ml(0)},
    ),
    "early pelvis": (body(), PSMA | injected("105600") | {"per_suv": bq_ml(240)}),
    "little background": (body(8, 0.05, 0.15), PSMA),
    "phantom": (body(9.7, 1, 1), {"PatientWeight": 9.7, "per_suv": bq_ml() * 70 / 9.7}),
    "zirconium after six days": (
        body(8, 0.1, 0.3),
        nuclide("^89^Zirconium")
        | injected("110000", "20241226")
        | {HALF_LIFE: ZR89_S, "per_suv": bq_ml(6 * 86_400, ZR89_S)},
    ),
    "germanium is not gallium": (
        body(),
        nuclide("^68^Germanium") | {HALF_LIFE: 2.34e7, "per_suv": bq_ml(3600, 2.34e7)},
    ),
    "a protocol with both kinds": (body(), {"SeriesDescription": "WB AC+NAC"}),
}


@pytest.mark.parametrize("kind", REFUSED)
def test_a_contradiction_is_refused_with_its_cause(kind, tmp_path):
    attributes, cause = REFUSED[kind]
    with pytest.raises(InputError, match=cause):
        read_pet(write_pet(tmp_path, body(), **FDG | attributes))


@pytest.mark.parametrize("kind", WARNED)
def test_what_is_unlikely_has_a_warning_on_every_route(kind, tmp_path):
    suv, attributes, expected = WARNED[kind]
    pet = read_pet(write_pet(tmp_path, suv, **FDG | attributes))
    assert [warning.kind for warning in pet.warnings] == [expected]
    assert calibrate(pet.suv, [tmp_path]).warnings == pet.warnings


@pytest.mark.parametrize("kind", REAL)
def test_an_unusual_but_real_scan_has_no_warning(kind, tmp_path):
    suv, attributes = REAL[kind]
    pet = read_pet(write_pet(tmp_path, suv, **FDG | attributes))
    np.testing.assert_allclose(pet.suv.array, suv.array, rtol=1e-3)
    assert not pet.warnings


def test_a_dose_that_could_be_in_mci_says_so(tmp_path):
    (warning,) = read_pet(write_pet(tmp_path, **{DOSE: 10.5})).warnings
    assert "mCi" in str(warning)


def test_only_the_figures_that_were_used_are_given(tmp_path):
    def basis(name, **attributes):
        return read_pet(write_pet(tmp_path / name, **attributes)).basis

    assert basis("start") == SuvBasis(70, pytest.approx(368.08), pytest.approx(60), pytest.approx(F18_S / 60))
    assert basis("injection", DecayCorrection="ADMIN") == SuvBasis(70, pytest.approx(368.08))
    assert basis("lean", Units="GML", SUVType="LBM", per_suv=1) == SuvBasis(70)
    assert basis("suv", Units="GML", per_suv=1) == SuvBasis()


@pytest.mark.slow
def test_real_headers_gain_no_warning_and_a_wrong_dose_does(real_data, tmp_path):
    folder = real_data("pet/*") / "pet"
    for series in [*folder.glob("IBSI-SUV/DRO_*/PT"), folder / "STS_001/PT"]:
        assert {warning.kind for warning in read_pet(series).warnings} <= {"dose_in_mbq"}, series
    for factor in (0.1, 10):
        copy = shutil.copytree(folder / "STS_001/PT", tmp_path / str(factor), copy_function=shutil.copyfile)
        for file in copy.iterdir():
            image = pydicom.dcmread(file)
            image.RadiopharmaceuticalInformationSequence[0].RadionuclideTotalDose = round(388_777_472 * factor)
            image.save_as(file)
        assert [warning.kind for warning in read_pet(copy).warnings] == ["unlikely_suv"]
