import itertools
import json

import numpy as np
import pytest
import synthetic_dicom as dicom
from hypothesis import given
from hypothesis import strategies as st
from shapes import save, stored_as

from lungcancerseg_training.budget import Paused
from lungcancerseg_training.data.cohort import Datasets, gather
from lungcancerseg_training.data.patients import read_exclusions, split
from lungcancerseg_training.data.prepared import IGNORED, TUMOUR
from lungcancerseg_training.settings import read_settings
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.tables import read_table
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.volume import Volume


@pytest.fixture
def cohort_of(tmp_path):
    def make(*training, settings=("validation_share=0",), seen=(), **named):
        return gather(
            Datasets(training, **named), read_settings("2d", settings), tmp_path / "cache", lambda _: None, seen
        )

    return make


def patients(scans):
    return [scan.source.patient for scan in scans]


def reasons(cohort):
    return {case.name: reason for case, reason in cohort.left_out}


def test_decathlon_and_nnunet_layouts_give_the_same_scans_as_plain_folders(write_crops, prepared, tmp_path):
    plain = write_crops(tmp_path / "plain", (1, 2))
    decathlon = write_crops(tmp_path / "msd", (1, 2), "imagesTr/p{}.nii.gz", "labelsTr/p{}.nii.gz")
    (decathlon / "imagesTr/._p1.nii.gz").write_bytes(b"resource fork")
    (decathlon / "dataset.json").write_text(json.dumps({"labels": {"0": "background", "1": "cancer"}}))
    nnunet = write_crops(tmp_path / "nnunet", (1, 2), "imagesTr/p{}_0000.nrrd", "labelsTr/p{}.nrrd")
    (nnunet / "dataset.json").write_text(json.dumps({"labels": {"background": 0, "tumour": 1}}))
    for folder in (decathlon, nnunet):
        assert patients(prepared(folder)) == ["p1", "p2"]
        for scan, expected in zip(prepared(folder), prepared(plain), strict=True):
            assert np.array_equal(scan.ct.array, expected.ct.array)
            assert np.array_equal(scan.labels.array, expected.labels.array)


def test_an_image_and_a_label_stored_in_different_axis_orders_stay_aligned(crop, prepared, tmp_path):
    ct, labels = crop(0)
    save(stored_as(ct, (2, 0, 1), (1, 0, 0)), tmp_path / "images/a.nii.gz")
    save(stored_as(labels, (0, 1, 2), (0, 1, 1)), tmp_path / "labels/a.nii.gz")
    (scan,) = prepared(tmp_path)
    assert np.array_equal(scan.ct.array, ct.array)
    assert np.array_equal(scan.labels.array, labels.array)


def test_of_several_structures_the_tumour_must_be_named(crop, cohort_of, tmp_path):
    ct, labels = crop(0)
    values = labels.array * 2
    values[0, :4], values[1, :4] = 1, 3
    save(ct, tmp_path / "d/images/a.nii.gz")
    save(labels.with_array(values), tmp_path / "d/labels/a.nii.gz")
    with pytest.raises(InputError, match=r"'Label 1', 'Label 2'.*--label"):
        cohort_of(tmp_path / "d")
    assert np.array_equal(cohort_of(tmp_path / "d", labels=["2"]).used["training"][0].labels.array, labels.array)
    (tmp_path / "d/dataset.json").write_text(
        json.dumps({"labels": {"background": 0, "lung": 1, "gtv": 2, "ignore": 3}})
    )
    with pytest.raises(InputError, match="lung, gtv"):
        cohort_of(tmp_path / "d")
    (scan,) = cohort_of(tmp_path / "d", labels=["gtv"]).used["training"]
    assert np.array_equal(scan.labels.array, np.select([values == 2, values == 3], [TUMOUR, IGNORED]))


def test_a_faulty_scan_is_left_out_with_its_reason(write_crops, crop, cohort_of, tmp_path):
    folder = write_crops(tmp_path / "d", range(4))
    (folder / "labels/p0.nii.gz").unlink()
    (folder / "images/p1.nii.gz").write_bytes(b"broken")
    labels = crop(2)[1]
    save(Volume(labels.array, Grid.axial(labels.grid.shape, (3, 2, 2), (500, 0, 0))), folder / "labels/p2.nii.gz")
    cohort = cohort_of(folder)
    assert patients(cohort.used["training"]) == ["p3"]
    assert "no file in labels/" in reasons(cohort)["p0"]
    assert "outside the scan" in reasons(cohort)["p2"]
    cohort.write_table(tmp_path / "patients.csv")
    assert read_table(tmp_path / "patients.csv").texts("status") == ["left out"] * 3 + ["training"]


def test_nsclc_radiomics_is_read_as_it_comes(crop, cohort_of, tmp_path):
    ct, _ = crop(0)

    def box(number):
        return [dicom.rectangle(ct.grid, number, (10, 14), (10, 15))]

    downloads = {
        "LUNG1-900": {"Lung-Left": box(2), "gtv_10_li": box(4), "GTV-1": box(9), "gtv-2": box(12)},
        "LUNG1-901": {"gtv-pre-op": box(9)},
        "LUNG1-902": None,
    }
    for patient, rois in downloads.items():
        slices = dicom.ct_slices(ct, PatientID=patient, PatientName=patient)
        dicom.save_all(slices[:15] + slices[16:], tmp_path / "d" / patient / "study/0.000000-NA-1")
        if rois:
            dicom.save(dicom.structure_set(slices, rois), tmp_path / "d" / patient / "study/3.000000-NA-2/1-1.dcm")
    cohort = cohort_of(tmp_path / "d")
    (scan,) = cohort.used["training"]
    assert scan.source.patient == "LUNG1-900"
    assert scan.labels.array[[2, 4, 9, 12], 11, 11].tolist() == [0, IGNORED, TUMOUR, IGNORED]
    assert np.count_nonzero(scan.labels.array == TUMOUR) == 20
    assert scan.facts.warnings
    assert "no contour named GTV-1. Its GTVs: gtv-pre-op" in reasons(cohort)["LUNG1-901"]
    assert "No RTSTRUCT" in reasons(cohort)["LUNG1-902"]


@pytest.mark.slow
def test_a_real_planning_ct_gets_its_gtv(lung1_001, prepared):
    (scan,) = prepared(lung1_001)
    assert np.count_nonzero(scan.labels.array == TUMOUR) * scan.grid.voxel_volume_cm3 == pytest.approx(156, rel=0.05)


def test_test_and_excluded_patients_are_never_trained_on_under_another_name(write_crops, cohort_of, tmp_path):
    crops = write_crops(tmp_path / "crops", (1, 2, 3))
    slabs = write_crops(tmp_path / "slabs", (1, 2), "images/slab{}.nii.gz", "labels/slab{}.nii.gz")
    (tmp_path / "who.csv").write_text("slab;Patient\nslab1;P1\nslab2;p2\n")
    (tmp_path / "out.txt").write_text("slab2\nnobody\n")
    test = write_crops(tmp_path / "test", (1,))
    cohort = cohort_of(crops, slabs, test=[test], exclude=tmp_path / "out.txt", patients=[tmp_path / "who.csv"])
    assert (patients(cohort.used["training"]), patients(cohort.used["test"])) == (["p3"], ["P1"])
    assert cohort.unmatched_exclusions == 1


@pytest.mark.parametrize("listed", ["p1", "P1_0000", "p1_0000.nii.gz"])
def test_excluding_a_patient_removes_the_scans_in_every_layout(write_crops, cohort_of, tmp_path, listed):
    plain = write_crops(tmp_path / "plain", (1, 2))
    suffixed = write_crops(tmp_path / "suffixed", (1,), "images/p{}_0000.nrrd", "labels/p{}_0000.nrrd")
    (tmp_path / "out.txt").write_text(listed)
    cohort = cohort_of(suffixed, plain, exclude=tmp_path / "out.txt")
    assert (patients(cohort.used["training"]), cohort.unmatched_exclusions) == (["p2"], 0)
    assert not cohort_of(suffixed, test=[plain]).used["training"]


def test_a_tumours_name_does_not_turn_a_plain_mask_into_a_healthy_scan(write_crops, prepared, tmp_path):
    (scan,) = prepared(write_crops(tmp_path, (1,)), labels=["GTVp"])
    assert len(scan.tumour_voxels)


def test_a_folder_of_datasets_is_not_one_dataset(write_crops, prepared, tmp_path):
    write_crops(tmp_path / "train", (1,))
    write_crops(tmp_path / "test", (2,))
    with pytest.raises(InputError, match="is not a dataset"):
        prepared(tmp_path)


def test_patients_whom_the_initial_model_saw_are_not_tested_on(crops, unseen_crops, cohort_of):
    assert patients(cohort_of(crops, test=[unseen_crops], seen=["P20"]).used["test"]) == ["p21"]
    seen = [f"p{seed}" for seed in range(6)]
    assert not cohort_of(crops, settings=["test_share=0.5"], seen=seen).used["test"]


@pytest.mark.parametrize(
    "text", ["A-1\nb-2\n", "\ufeffPatientID,age\r\n a-1 ,60\r\n\r\nB-2,70\r\n", "A-1.nii.gz\nb-2.nrrd", "A-1, B-2"]
)
def test_an_exclusion_list_is_read_however_it_was_saved(text, tmp_path):
    (tmp_path / "list.csv").write_text(text, encoding="utf-8")
    assert read_exclusions(tmp_path / "list.csv") == {"a_1", "b_2"}


@given(st.lists(st.lists(st.text("abcdef", min_size=1, max_size=2)), min_size=1, max_size=3), st.integers(0, 9))
def test_every_patient_gets_one_role_whatever_the_order_of_the_files(datasets, seed):
    shares = {"test": 0.2, "validation": 0.2}
    roles = split(datasets, shares, seed)
    assert set(roles) == {key for keys in datasets for key in keys}
    assert roles == split([keys[::-1] for keys in datasets], shares, seed)


def test_luca_splits_80_to_20_and_again():
    keys, shares = list(map(str, range(100))), {"test": 0.2, "validation": 0.2}
    roles = list(split([keys], shares, seed=0).values())
    assert [roles.count(role) for role in ("training", "validation", "test")] == [64, 16, 20]
    assert split([keys], shares, seed=0) != split([keys], shares, seed=1)


def test_the_decathlons_scans_lie_beside_radiogenomics_only_where_a_table_links_them(write_crops, cohort_of, tmp_path):
    radiogenomics = write_crops(tmp_path / "r01", (1, 2), "images/R01-00{}.nii.gz", "labels/R01-00{}.nii.gz")
    decathlon = write_crops(tmp_path / "msd", (3, 4, 5), "images/lung_00{}.nii.gz", "labels/lung_00{}.nii.gz")
    tables = [tmp_path / "one.csv", tmp_path / "other.csv"]
    tables[0].write_text("case,patient\nlung_003,R01-001\n")
    tables[1].write_text("case,patient\nlung_004,R01-099\n")
    assert len(cohort_of(decathlon, patients=tables).used["training"]) == 3
    cohort = cohort_of(decathlon, test=[radiogenomics], patients=tables)
    assert patients(cohort.used["training"]) == ["R01-099"]
    assert "test data" in reasons(cohort)["lung_003"]
    assert "under other names" in reasons(cohort)["lung_005"]
    assert not cohort_of(radiogenomics, test=[decathlon]).used["test"]


def test_reading_pauses_and_goes_on_without_reading_any_file_twice(crops, tmp_path, monkeypatch):
    def read():
        return gather(Datasets([crops]), read_settings("2d"), tmp_path, lambda _: None, pause_at=0)

    with monkeypatch.context() as patch:
        patch.setattr("lungcancerseg_training.data.cohort.monotonic", itertools.count(0, 25).__next__)
        with pytest.raises(Paused):
            read()
    assert len(list(tmp_path.glob("*/hu.npy"))) == 2
    scans = read().used["training"]
    assert len(scans) == 6
    monkeypatch.setattr("LungCancerSegLib.cohort.fingerprint.file_sha256", None)
    assert read().used["training"] == scans
