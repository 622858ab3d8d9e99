import json
import shutil
from dataclasses import replace

import msgspec
import numpy as np
import pytest
from scipy import stats
from shapes import save
from standin.scripted_model import scripted_result, small_chest
from synthetic_dicom import ct_slices, rectangle, save_all, structure_set
from synthetic_dicom import save as save_dicom

from lungcancerseg_study.evaluation.groups import datasets_by_table
from LungCancerSegLib.atomic import file_sha256
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.contours.labelmaps import write_seg_nrrd
from LungCancerSegLib.files.ct import Scan
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.segment import Segment
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.outputs import case_folder
from LungCancerSegLib.outputs.case_report import CaseReport

GRID = Grid.axial((10, 10, 60), (2, 1, 1))


def columns(*spans):
    """Each column is 0.2 cm³."""
    array = np.zeros(GRID.shape, bool)
    for start, stop in spans:
        array[..., start:stop] = True
    return Volume(array, GRID)


def batch_case(folder, masks, trained_on=False):
    segments = [Segment(f"Candidate {rank}", mask, provenance="unreviewed") for rank, mask in enumerate(masks, 1)]
    write_seg_nrrd(folder / case_folder.SEGMENTATION_FILE, segments, GRID)
    result = replace(scripted_result(Scan(small_chest())), model_name="m")
    report = CaseReport.of(result, file_sha256(folder / case_folder.SEGMENTATION_FILE))
    (folder / case_folder.REPORT_FILE).write_text(
        json.dumps(msgspec.to_builtins(report) | {"in_training_set": trained_on})
    )
    (folder / case_folder.OVERVIEW_FILE).touch()


@pytest.fixture
def a_batch(tmp_path):
    """A match, one under a larger false candidate, a poor one, a miss, a training patient and a healthy one."""
    for name in ("A1", "A2", "B3", "B4", "B5"):
        save(columns((0, 10)), tmp_path / "labels" / f"{name}.nii.gz")
    save(columns(), tmp_path / "labels" / "B6.nii.gz")
    batch_case(tmp_path / "run" / "A1", [columns((0, 10))])
    batch_case(tmp_path / "run" / "A2", [columns((30, 50)), columns((2, 12))])
    batch_case(tmp_path / "run" / "B3", [columns((8, 18))])
    batch_case(tmp_path / "run" / "B4", [])
    batch_case(tmp_path / "run" / "B5", [columns((0, 10))], trained_on=True)
    batch_case(tmp_path / "run" / "B6", [columns((0, 3))])
    return tmp_path


@pytest.fixture
def evaluate(study, tmp_path, monkeypatch):
    monkeypatch.setattr("lungcancerseg_study.plots.png", lambda figure: b"")  # drawing takes most of the time
    monkeypatch.setattr("lungcancerseg_study.evaluation.figures.surface_picture", lambda *_: b"")

    def run(*arguments):
        return study("evaluate", *arguments, "--reference", tmp_path / "labels", "-o", tmp_path / "out")

    return run


def test_misses_count_as_zero_beside_the_simulated_radiologist(a_batch, evaluate, rows):
    assert evaluate(a_batch / "run").status == 0
    [run] = rows(a_batch / "out" / "runs.csv", split="held out")
    expected = {
        "scans": 5,
        "scans_with_lesion": 4,
        "dice_mean": (1 + 0.4 + 0.2 + 0) / 4,
        "share_dice_above_0": 0.75,
        "share_dice_above_0.5": 0.25,
        "mean_dice_above_0": 1.6 / 3,
        "simulated_dice_mean": 0.9,
        "simulated_dropped": 2,
        "true_lesion_first": 2,
        "false_candidates_per_scan": 0.4,
    }
    assert {name: float(run[name]) for name in expected} == pytest.approx(expected)
    assert [row["true_rank"] for row in rows(a_batch / "out" / "cases.csv")] == ["1", "2", "1", "", "1", ""]


def test_no_figure_mixes_training_patients_with_others(a_batch, evaluate, rows):
    evaluate(a_batch / "run")
    summary = rows(a_batch / "out" / "summary.csv", metric="dice", contour="all candidates", size="all")
    assert {(row["split"], row["dataset"]): float(row["mean"]) for row in summary} == pytest.approx(
        {("held out", "all"): 0.4, ("held out", "A"): 0.7, ("held out", "B"): 0.1, ("trained on", "all"): 1}
    )
    assert "run: 5 scans (held out)" in (a_batch / "out" / "report.html").read_text(encoding="utf-8")


def test_undefined_distances_are_counted(a_batch, evaluate, rows):
    evaluate(a_batch / "run")
    hd95 = rows(a_batch / "out" / "summary.csv", metric="hd95_mm", split="held out")[0]
    assert (hd95["cases"], hd95["undefined"]) == ("4", "1")


def test_a_masks_components_are_its_candidates_and_runs_share_a_table(a_batch, evaluate, rows):
    save(columns((2, 12), (30, 50)), a_batch / "other" / "run" / "a2.nrrd")
    save(columns((0, 10)), a_batch / "other" / "run" / "Z9.nrrd")
    evaluate(a_batch / "run", a_batch / "other" / "run")
    [case] = rows(a_batch / "out" / "cases.csv", run="other/run")
    assert (case["case"], case["true_rank"], case["simulated_dice"], case["split"]) == ("A2", "2", "0.8", "unknown")
    assert len(rows(a_batch / "out" / "runs.csv")) == 3
    left_out = {row["case"]: row["reason"] for row in rows(a_batch / "out" / "left_out.csv")}
    assert (left_out["Z9"], left_out["A1"], len(left_out)) == ("No reference.", "No prediction.", 6)


def test_runs_on_different_test_sets_do_not_miss_each_others_cases(a_batch, evaluate, rows):
    for name in ("C1", "C2"):
        save(columns((0, 10)), a_batch / "labels" / f"{name}.nrrd")
    save(columns((0, 10)), a_batch / "external" / "C1.nrrd")
    evaluate(a_batch / "run", a_batch / "external", "--name", "own", "elsewhere")
    left_out = [(row["run"], row["case"]) for row in rows(a_batch / "out" / "left_out.csv")]
    assert left_out == [("own", "C2"), ("elsewhere", "C2")]


def test_the_model_option_marks_training_patients_among_masks(tmp_path, evaluate, rows):
    for name in ("LUNG1-002_0000", "lung_003", "zz-new"):
        for folder in ("labels", "masks"):
            save(columns((0, 10)), tmp_path / folder / f"{name}.nrrd")
    evaluate(tmp_path / "masks", "--model", "default")
    assert [row["split"] for row in rows(tmp_path / "out" / "cases.csv")] == ["trained on", "trained on", "held out"]


def test_a_spreadsheets_groups_stay_text_in_tables_and_the_page(a_batch, evaluate, rows):
    text = "Sites;\r\nCASE;Dataset\r\na1;=1+1\r\n;\r\nA2;<b>$x^$\r\n"
    (a_batch / "groups.csv").write_text(text, encoding="utf-8-sig")
    assert evaluate(a_batch / "run", "--groups", a_batch / "groups.csv").status == 0
    assert [row["dataset"] for row in rows(a_batch / "out" / "cases.csv")][:3] == ["'=1+1", "<b>$x^$", "other"]
    assert "<b>" not in (a_batch / "out" / "report.html").read_text(encoding="utf-8")


def test_the_table_by_partition_and_size_has_an_overall_row(a_batch, evaluate, rows):
    large = Grid.axial(GRID.shape, (2, 2, 2))
    save(Volume(columns((0, 40)).array, large), a_batch / "labels" / "B7.nii.gz")
    batch_case(a_batch / "run" / "B7", [])
    evaluate(a_batch / "run")
    strata = {(row["partition"], row["size"]): row for row in rows(a_batch / "out" / "strata.csv")}
    assert {key: (int(row["cases"]), float(row["dice_mean"])) for key, row in strata.items()} == {
        ("training or validation", "all"): (1, 1),
        ("training or validation", "under 15 cm³"): (1, 1),
        ("test", "all"): (5, 0.32),
        ("test", "under 15 cm³"): (4, 0.4),
        ("test", "15 to 60 cm³"): (1, 0),
        ("overall", "all"): (6, pytest.approx(2.6 / 6)),
        ("overall", "under 15 cm³"): (5, 0.52),
        ("overall", "15 to 60 cm³"): (1, 0),
    }
    test = strata["test", "all"]
    assert (float(test["sensitivity_mean"]), float(test["ppv_mean"])) == pytest.approx((2 / 5, (1 + 8 / 30 + 0.2) / 3))
    assert float(test["pearson_p"]) == pytest.approx(stats.pearsonr([2, 2, 2, 2, 32], [2, 6, 2, 0, 0]).pvalue)


def test_a_table_that_could_be_grouped_in_two_ways_needs_a_choice(a_batch, evaluate, rows):
    lines = ["patient,case,dataset,status,reason", "A1,A1,data,training,", "A2,A2,data,test,"]
    (a_batch / "patients.csv").write_text("\n".join(lines))
    groups = (a_batch / "run", "--groups", a_batch / "patients.csv")
    refused = evaluate(*groups)
    assert (refused.status, "--group-column" in refused.text, (a_batch / "out").exists()) == (2, True, False)
    assert "no column named 'state'" in evaluate(*groups, "--group-column", "state").text
    assert evaluate(a_batch / "run", "--group-column", "status").status == 2
    assert "'status' of patients.csv. It gives none for 4 cases" in evaluate(*groups, "--group-column", "status").text
    assert [row["dataset"] for row in rows(a_batch / "out" / "cases.csv")][:3] == ["training", "test", "other"]


def test_the_column_that_names_the_cases_is_never_a_guess(tmp_path):
    (tmp_path / "groups.csv").write_text("id,patient,group\n1,A1,x\n2,A2,y\n")
    assert datasets_by_table(["A1", "A2"], tmp_path / "groups.csv")[0] == {"a1": "x", "a2": "y"}
    (tmp_path / "groups.csv").write_text("id,patient,group\n1,2,x\n2,1,y\n")
    with pytest.raises(InputError, match="name different cases"):
        datasets_by_table(["1", "2"], tmp_path / "groups.csv")


def test_damaged_doubled_and_edited_cases_fail_alone(a_batch, evaluate, rows):
    (a_batch / "labels" / "A1.nii.gz").write_bytes(b"cut short")
    save(columns((0, 20)), a_batch / "labels" / "A2.nrrd")
    write_seg_nrrd(a_batch / "run" / "B3" / case_folder.SEGMENTATION_FILE, [Segment("GTV", columns((0, 10)))], GRID)
    result = evaluate(a_batch / "run")
    assert result.status == 1
    assert "A2: There are 2 files" in result.text
    assert "B3: Its folder is not as 'batch' wrote it" in result.text
    assert [row["case"] for row in rows(a_batch / "out" / "cases.csv")] == ["B4", "B5", "B6"]


def test_a_mask_of_several_labels_needs_a_choice(tmp_path, evaluate, rows):
    save(columns((0, 10)), tmp_path / "labels" / "A.nrrd")
    save(Volume(columns((0, 40)).array.astype(np.uint8) + columns((0, 10)).array, GRID), tmp_path / "masks" / "A.nrrd")
    result = evaluate(tmp_path / "masks")
    assert (result.status, "--prediction-segment" in result.text) == (2, True)
    evaluate(tmp_path / "masks", "--prediction-segment", "Label 2")
    assert rows(tmp_path / "out" / "cases.csv")[0]["dice"] == "1.0"


@pytest.mark.slow
def test_a_rerun_scores_only_what_changed_or_was_damaged(a_batch, evaluate, rows):
    evaluate(a_batch / "run")
    cache = {file: file.stat().st_ino for file in (a_batch / "out" / "cache").iterdir()}
    damaged = min(cache)
    damaged.write_text("{")
    save(columns((8, 18)), a_batch / "labels" / "B3.nii.gz")
    assert evaluate(a_batch / "run").status == 0
    assert all(file.stat().st_ino == inode for file, inode in cache.items() if file != damaged)
    assert rows(a_batch / "out" / "cases.csv", case="B3")[0]["dice"] == "1.0"


def test_other_results_are_never_overwritten(a_batch, study, evaluate):
    (a_batch / "run" / "summary.csv").write_text("case\n")
    result = study("evaluate", a_batch / "run", "--reference", a_batch / "labels", "-o", a_batch / "run")
    assert (result.status, (a_batch / "run" / "summary.csv").read_text()) == (2, "case\n")
    (a_batch / "out").mkdir()
    for manifest, words in (((1, "features"), "output of 'features'"), ((99, "evaluate"), "newer format")):
        fields = dict(zip(("format_version", "command"), manifest, strict=True))
        (a_batch / "out" / "study.json").write_text(json.dumps(fields | {"settings": {}}))
        assert words in evaluate(a_batch / "run").text


def test_names_that_never_match_are_shown(a_batch, evaluate):
    save(columns((0, 10)), a_batch / "masks" / "A1_pred.nrrd")
    result = evaluate(a_batch / "masks")
    assert (result.status, "'A1_pred' with 'A1'" in result.text, (a_batch / "out").exists()) == (2, True, False)


@pytest.mark.slow
def test_the_report_pictures_the_best_median_and_worst_case(cohort, evaluate):
    evaluate(cohort / "masks", "--images", cohort / "images")
    page = (cohort / "out" / "report.html").read_text(encoding="utf-8")
    assert page.count("<img") == 1 + 3 + 3 + 1 + 1  # histograms, slices, surfaces, volumes, the one size's slices
    assert "<figcaption>Worst: P5, Dice 0.000." in page


@pytest.mark.slow
def test_an_export_from_a_planning_system_serves_as_the_reference(tmp_path, a_tumour, evaluate, rows):
    ct, _ = a_tumour()
    slices, export = ct_slices(ct, PatientID="ID7", PatientName="Doe^Jane"), tmp_path / "labels" / "Doe Jane"
    rois = {"GTV-1": [rectangle(ct.grid, n, (10, 20), (10, 20)) for n in (5, 6)]}
    save_dicom(structure_set(slices, rois | {"Body": [rectangle(ct.grid, 5, (1, 40), (1, 40))]}), export / "RS.Doe.dcm")
    save_all(slices, export)
    mask = np.zeros(ct.grid.shape, bool)
    mask[5:7, 10:20, 15:25] = True
    save(ct.with_array(mask), tmp_path / "masks" / "ID7.nrrd")
    assert evaluate(tmp_path / "masks", "--images", tmp_path / "labels", "--segment", "GTV-1").status == 0
    assert rows(tmp_path / "out" / "cases.csv", case="ID7")[0]["dice"] == "0.5"
    assert "Doe" not in evaluate(tmp_path / "masks", "--images", tmp_path / "labels", "--segment", "GTV").text


@pytest.mark.slow
@pytest.mark.long
def test_local_processes_and_dask_give_the_same_table(a_batch, evaluate):
    from distributed import LocalCluster

    def table(*options):
        shutil.rmtree(a_batch / "out", ignore_errors=True)
        assert evaluate(a_batch / "run", *options).status == 0
        return (a_batch / "out" / "cases.csv").read_bytes()

    with LocalCluster(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        assert table() == table("--jobs", 2) == table("--scheduler", cluster.scheduler_address)
