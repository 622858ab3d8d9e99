import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from synthetic_dicom import write_ct

from LungCancerSegLib.cohort.cases import Case
from LungCancerSegLib.cohort.finding import find_cases
from LungCancerSegLib.cohort.patients import linked_keys, patient_key
from LungCancerSegLib.cohort.splits import inherited_patients, split_assignment_of, split_of, with_patients_of
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.dicom.patient_names import gives_away
from LungCancerSegLib.networks.model import load_model


@pytest.fixture(scope="module")
def listing():
    manifest = load_model("luca").manifest
    return lambda *patients: replace(manifest, training_patients=patients)


@pytest.mark.parametrize(
    ("name", "patient_id"),
    [
        *(
            ("Müller^Erika", f"{word}_77")
            for word in ("MULLER", "MUELLER", "müller", "M_LLER", "MÃ¼LLER", "Mu\u0308ller")
        ),
        ("Mueller^Erika", "MÜLLER77"),
        ("Müller^Erika", "77erika"),
        ("Müller-Lüdenscheid^E", "LUEDEN77"),
        ("Smith^John", "SMIJOH77"),
        ("O'Brien^Sean", "OBRIEN77"),
        ("van der Berg^Jan", "VANDERBERG77"),
        ("Weiß^Jo", "WEISS77"),
        ("Søndergård^Åse", "SOENDERGAARD77"),
        ("Łoś^Ewa", "LOS77"),
        ("Šimek^Petr", "SHIMEK77"),
        ("Li^Na", "LI77"),
        ("Muller2^Erika", "MULLER2"),
        ("Иванов^Иван", "IVANOV77"),
        ("山田^太郎", "山田77"),
        ("", "Somebody"),
    ],
)
def test_an_id_that_holds_the_name_in_any_spelling_is_withheld(name, patient_id):
    assert gives_away(patient_id, [name], "")


@given(st.dates(), st.sampled_from(["YmD", "DmY", "mDY", "YDm", "ymD", "Dmy", "mDy", "DbY"]), st.sampled_from("-./ x"))
def test_an_id_that_holds_the_birth_date_in_any_order_is_withheld(date, order, separator):
    year = f"{date.year:04}"
    parts = {"Y": year, "y": year[2:], "m": f"{date.month:02}", "D": f"{date.day:02}", "b": f"{date:%b}"}
    written = separator.strip("x").join(parts[letter] for letter in order)
    assert gives_away(f"A-{written}-7", ["Doe^Jane"], year + parts["m"] + parts["D"])


@pytest.mark.parametrize(
    ("name", "patient_id"),
    [("Müller^Erika", "P-17"), ("Müller^Erika", "RT0048213"), ("LUNG1-001", "LUNG1-001"), ("山田^太郎", "0048213")],
)
def test_an_ordinary_id_is_kept(name, patient_id):
    assert not gives_away(patient_id, [name], "19650312")


@pytest.mark.parametrize("patient_id", ["MULLER_77", "X12.3.1965"])
def test_a_withheld_id_is_compared_but_never_shown(tmp_path, listing, patient_id):
    [case] = find_cases(write_ct(tmp_path / patient_id, PatientID=patient_id, PatientBirthDate="19650312"))
    assert patient_id not in repr((case, case.shown_names))
    assert split_of(case, listing(patient_id)) == "trained on"
    assert split_of(case, listing("p1")) == "held out"
    assert split_of(case, listing("ct-0123abcd")) == "unknown"


@pytest.mark.parametrize("name", ["lung_003", "MSD-lung_003", "LUNG_003_0000", "lung-003.nii.gz"])
def test_a_training_patient_is_known_under_every_form_of_the_name(listing, name):
    assert split_of(Case(name), listing("MSD-lung_003")) == split_of(Case(name), listing("lung_003")) == "trained on"
    assert split_of(Case(name), listing("lung_0031")) == "held out"


def test_a_case_that_is_itself_numbered_0000_pairs_with_its_first_channel():
    assert patient_key("lung_0000_0000") == patient_key("lung_0000") != patient_key("lung_0001_0000")


def test_a_number_is_the_same_after_a_spreadsheet_has_dropped_its_zeros():
    assert patient_key("007_0000") == patient_key("7") != patient_key("70")


def test_an_empty_list_leaves_every_model_made_from_it_unsure(listing):
    inherited = listing(*inherited_patients([listing(), listing("p1")]))
    again = listing(*inherited_patients([inherited, listing("p2")]))
    assert {split_of(Case("stranger"), manifest) for manifest in (listing(), inherited, again)} == {"unknown"}
    assert split_of(Case("p1"), again) == "trained on"


def test_names_link_through_any_chain():
    linked = linked_keys([{"a", "b"}, {"c", "d"}, {"e"}, {"b", "c"}])
    assert (linked["a"], linked["e"]) == (set("abcd"), {"e"})


def test_a_validation_patient_is_one_whom_none_of_a_models_sources_trained_on(listing):
    one = replace(listing("p1", "p2", "p3"), validation_patients=("p2", "p3"))
    other = replace(listing("P3", "p4"), validation_patients=("p4",))
    both = with_patients_of(one, [one, other])
    partitions = [split_assignment_of(Case(f"p{number}"), both).partition for number in range(1, 6)]
    assert partitions == ["training", "validation", "training", "validation", "test"]
    assert split_assignment_of(Case("p2", aliases=("p1",)), both).partition == "training"


@pytest.mark.parametrize("kept_bytes", [200, 700, 900])
def test_a_truncated_slice_fails_one_case(kept_bytes, tmp_path):
    file = write_ct(tmp_path / "ct") / "CT3.dcm"
    file.write_bytes(file.read_bytes()[:kept_bytes])
    (case,) = find_cases(tmp_path)
    with pytest.raises(InputError, match="truncated"):
        case.read()
    (tmp_path / "other").mkdir()
    (tmp_path / "other/lost.dcm").write_bytes(b"")
    assert [case.error[:12] for case in find_cases(tmp_path)] == ["", "1 DICOM file"]
