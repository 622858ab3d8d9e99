"""Both papers from end to end, on tiny generated collections that are laid out like the downloads."""

import html
import json
import re
import shutil
import subprocess
import sys
import time
from urllib.parse import unquote

import filelock
import numpy as np
import pytest
import torch
from shapes import ball, save
from synthetic_dicom import ct_slices, rectangle, save_all, structure_set
from synthetic_dicom import save as save_dicom

from LungCancerSegLib.cli.main import main
from LungCancerSegLib.files.contours.dicom_export import export_on_series, original_series
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.segment import Segment
from LungCancerSegLib.imaging.volume import Volume

pytestmark = pytest.mark.slow

LUCA = ("--set", "size_pixels=32", "filters=[8,8,8]", "batch_size=8", "epochs=4", "learning_rate=0.01")
NNUNET = (
    "--set",
    "base_features=8",
    "batch_size=4",
    "epochs=1",
    "batches_per_epoch=30",
    "learning_rate=0.2",
    "folds=2",
)
SURVIVAL = ("--survival-folds", 2, "--draws", 1, "--cut", 16, 16, 16)


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    """Such tiny networks are slower on several."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="module")
def chests(phantom, tmp_path_factory):
    ct = phantom[0].crop(np.s_[4:96:6, 0:176:6, 0:240:6])
    healthy = ct.with_array(np.where(ball(ct.grid, (-76, 10, 22), 26).array, -840, ct.array))
    lungs = {
        name: [rectangle(ct.grid, index, (6, 24), columns) for index in range(1, 15)]
        for name, columns in (("Lung-Right", (6, 19)), ("Lung-Left", (22, 35)))
    }
    return write_downloads(tmp_path_factory.mktemp("chests"), healthy, (6, 12, 10), lungs)


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    """Only a piece of lung beside the chest wall, on which a dozen networks learn in seconds."""
    hu = np.random.default_rng(0).normal(-850, 20, (8, 12, 12))
    hu[..., :1] = -90
    return write_downloads(tmp_path_factory.mktemp("crops"), Volume(hu, Grid.axial(hu.shape, (4, 3, 3))), (2, 2, 3), {})


def write_downloads(root, healthy, corner, lungs):
    """As in the real ones, a patient lacks GTV-1, one lacks lungs, and some CTs have no contours at all."""

    def patient(number):
        first, random = np.add(corner, (0, number % 3, number % 2)), np.random.default_rng(number)
        slices, rows, columns = zip(first, np.add(first, (4, 4 + number % 2, 5 - number % 3 // 2)), strict=True)
        mask = np.zeros(healthy.grid.shape, bool)
        mask[slice(*slices), slice(*rows), slice(*columns)] = True
        tumour = random.normal(300, 40, mask.shape) - 900 * (random.random(mask.shape) < 0.03)
        ct = healthy.with_array(np.where(mask, tumour, healthy.array).astype(np.int16))
        return ct, healthy.with_array(mask), [rectangle(ct.grid, index, rows, columns) for index in range(*slices)]

    def write_series(ct, name, folder):
        slices = ct_slices(ct, PatientID=name, PatientName=name)
        save_all(slices, folder, "1-")
        return slices

    def write_seg(mask, label, series, file):
        export_on_series([Segment(label, mask)], original_series(series, None), file, "seg", "keyhole")

    for number in range(1, 12):
        name, (ct, mask, outline) = f"LUNG1-{number:03d}", patient(number)
        study = root / "radiomics/NSCLC-Radiomics" / name / "09-18-2008-StudyID-NA-69331"
        rois = {"gtv-pre-op" if number == 11 else "GTV-1": outline} | ({} if number == 10 else lungs)
        save_dicom(structure_set(write_series(ct, name, study / "0.000000-NA-82046"), rois), study / "3.0-NA/1-1.dcm")
        if number < 3:
            write_seg(mask, "Neoplasm, Primary", study / "0.000000-NA-82046", study / "300.0-Segmentation/1-1.dcm")
    for number in range(1, 5):
        name, (ct, mask, _) = f"R01-{number:03d}", patient(number + 11)
        folder = root / "radiogenomics/NSCLC Radiogenomics" / name
        write_series(ct, name, folder / "CT THORAX/3.0-CHEST")
        write_seg(mask, "Heart", folder / "CT THORAX/3.0-CHEST", folder / "CT THORAX/1000.0-Segmentation/1-1.dcm")
    write_series(ct, name, folder / "PET CT/2.0-CT FUSION")
    ct, mask, _ = patient(20)
    for file, volume in (("imagesTr/lung_001", ct), ("imagesTs/lung_002", ct), ("labelsTr/lung_001", mask)):
        save(volume.with_array(volume.array.astype(np.int16)), root / f"Task06_Lung/{file}.nii.gz")
    (root / "Task06_Lung/imagesTr/._lung_001.nii.gz").write_bytes(b"\0\5\26\7")
    (root / "Task06_Lung/dataset.json").write_text(json.dumps({"labels": {"0": "background", "1": "cancer"}}))
    lines = [f"LUNG1-{number:03d},{2500 if number % 4 < 2 else 200},1" for number in range(1, 12)]
    (root / "lung1.csv").write_text("\n".join(["PatientID,Survival.time,deadstatus.event", *lines]))
    lines = [f"R01-{number:03d},Dead,1/2/1990,1/2/{1997 if number % 2 else 1991},N/A" for number in range(1, 5)]
    header = "Case ID,Survival Status,CT Date,Date of Death,Date of Last Known Alive"
    (root / "r01.csv").write_text("\n".join([header, *lines]))
    return root


@pytest.fixture
def words(downloads, tmp_path):
    def make(paper, *options):
        inputs = ("--radiomics", downloads / "radiomics", "-o", tmp_path / "out", "--jobs", 1, "--device", "cpu")
        return list(map(str, ("reproduce", paper, *inputs, *options)))

    return make


def test_train_takes_the_collections_as_they_are_downloaded(downloads, tmp_path, rows):
    folders = [downloads / name for name in ("radiomics", "radiogenomics", "Task06_Lung")]
    small = ["--set", "width=0.1", "patch_scale=0.2", "batch_size=1", "test_share=0.2", "--pause-after", "1e-9"]
    assert main(list(map(str, ["train", "default", "--data", *folders, "-o", tmp_path / "m", *small]))) == 3
    used = {row["patient"] for row in rows(tmp_path / "m.training/patients.csv") if row["status"] != "left out"}
    assert used == {f"LUNG1-{number:03d}" for number in range(1, 11)} | {f"R01-00{number}" for number in range(1, 5)}


def linked_exhibits(out):
    """Follows every link of the index to its file, and to the text that it points at."""
    index = (out / "report.html").read_text(encoding="utf-8")
    for address in re.findall(r'href="([^"]+)"', index):
        file, _, text = map(unquote, html.unescape(address).partition("#:~:text="))
        assert text in (out / file).read_text(encoding="utf-8")
    return re.findall(r"<tr><td>((?:Table|Figure) \w+)</td>", index)


def test_luca_survives_a_kill_and_gives_the_papers_table_and_figures(chests, words, tmp_path, rows, capsys):
    out = tmp_path / "out"
    command = words("luca", "--radiomics", chests / "radiomics", "--decathlon", chests / "Task06_Lung", *LUCA)
    with subprocess.Popen([sys.executable, "-m", "LungCancerSegLib.cli", *command]) as process:
        while process.poll() is None and not any(out.glob("contour-*/batch/*/report.json")):
            time.sleep(0.02)
        process.kill()
    assert "not finished" in (out / "report.html").read_text(encoding="utf-8")
    assert main(command) == 0
    assert "train-luca: already done" in capsys.readouterr().out

    assert linked_exhibits(out) == ["Table 1", "Figure 2", "Figure 3", "Figure 4", "Figure 5"]
    strata = {row["partition"]: row for row in rows(out / "evaluate-NSCLC-Radiomics/strata.csv", size="all")}
    assert {name: int(row["cases"]) for name, row in strata.items()} == {
        "training": 6,
        "validation": 1,
        "test": 2,
        "overall": 9,
    }
    assert float(strata["test"]["dice_mean"]) > 0.5
    assert [row["split"] for row in rows(out / "contours.csv", collection="Task06_Lung")] == ["held out"]
    index = (out / "report.html").read_text(encoding="utf-8")
    assert all(name in index for name in ("LUNG1-010", "LUNG1-011", "lung_002"))

    shutil.rmtree(out / "train-luca/luca.training")
    copy = shutil.copytree(chests / "Task06_Lung", tmp_path / "copy")
    assert main([*command, "--decathlon", str(copy)]) == 0
    assert capsys.readouterr().out.count("already done") == 5
    shutil.copy(copy / "imagesTs/lung_002.nii.gz", copy / "imagesTr/lung_003.nii.gz")
    shutil.copy(copy / "labelsTr/lung_001.nii.gz", copy / "labelsTr/lung_003.nii.gz")
    assert main([*command, "--decathlon", str(copy), "--check"]) == 0
    assert re.findall(r"(\S+): to do", capsys.readouterr().out) == ["contour-Task06_Lung-luca", "evaluate-Task06_Lung"]


@pytest.mark.long
def test_the_nnunet_study_runs_to_survival_on_contours_that_are_all_held_out(
    downloads, words, weights_folder, tmp_path, rows, monkeypatch
):
    monkeypatch.setattr("lungcancerseg_study.survival.models.FINAL_TREES", 10)
    inputs = ("--radiogenomics", downloads / "radiogenomics", "--clinical", downloads / "lung1.csv")
    assert main(words("nnunet", *inputs, downloads / "r01.csv", *NNUNET, *SURVIVAL, "--weights", weights_folder)) == 0
    out = tmp_path / "out"
    assert linked_exhibits(out) == ["Table 1", "Table 2", "Figure 4", "Figure S1", "Table 3"]
    assert [(row["collection"], row["model"], row["split"], row["scans"]) for row in rows(out / "contours.csv")] == [
        (collection, model, "held out", scans)
        for collection, scans in (("NSCLC-Radiomics", "2"), ("NSCLC-Radiogenomics", "4"))
        for model in ("2d+3d_fullres", "cascade+3d_fullres")
    ]
    assert [row["split"] for row in rows(out / "survival/patients.csv")] == ["held out"] * 14
    assert {row["split"] for row in rows(out / "features/icc_families.csv")} == {"held out"}
    assert len(rows(out / "survival/arms.csv", population="All cohorts pooled")) == 6 + 2
    assert "had not trained on its patient" in (out / "survival/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--clinical r01.csv", "No clinical table lists the patients of NSCLC-Radiomics"),
        ("--clinical lung1.csv", "lower --survival-folds"),
        ("--clinical lung1.csv r01.csv --radiogenomics radiogenomics --weights Task06_Lung", "holds no model"),
        ("--clinical lung1.csv --radiogenomics radiomics", "is in both"),
        ("--clinical lung1.csv --radiomics Task06_Lung/imagesTs", "no CT under"),
        ("--clinical lung1.csv -o radiomics/out", "among the scans"),
        ("--clinical lung1.csv --set test_share=0.0", "above 0"),
    ],
)
def test_a_fault_in_the_inputs_is_found_before_any_work(
    downloads, words, tmp_path, monkeypatch, capsys, options, message
):
    monkeypatch.chdir(downloads)
    assert main(words("nnunet", *SURVIVAL, *options.split())) == 2
    assert (message in capsys.readouterr().err, (tmp_path / "out").exists()) == (True, False)


def test_a_missing_package_and_a_second_run_are_refused(words, tmp_path, monkeypatch, capsys):
    with filelock.FileLock(tmp_path / "out/.lock"):
        assert (main(words("luca")), "Another run" in capsys.readouterr().err) == (2, True)
    monkeypatch.setitem(sys.modules, "tensorboard", None)
    assert (main(words("luca")), "[train,study]" in capsys.readouterr().err) == (2, True)
