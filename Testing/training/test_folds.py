"""Out-of-fold contours, from `train` through `ensemble` to `batch`. The networks take a step or two."""

import itertools
import shutil
from pathlib import Path

import pytest

from LungCancerSegLib.cli.main import main
from LungCancerSegLib.cohort.batch.batch_folder import batch_cases
from LungCancerSegLib.cohort.cases import Case
from LungCancerSegLib.cohort.pairing import with_predictions
from LungCancerSegLib.cohort.splits import split_assignment_of
from LungCancerSegLib.files.tables import read_table
from LungCancerSegLib.networks.model import load_folds, load_model

pytestmark = pytest.mark.slow

TINY = ["base_features=2", "patch_voxels=4096", "batch_size=2", "epochs=1", "batches_per_epoch=2"]
PATIENTS = [f"p{number}" for number in range(6)]


def run(*words):
    return main(list(map(str, words)))


def train(preset, data, output, *settings, options=()):
    return run("train", preset, "--data", *data, "-o", output, "--device", "cpu", *options, "--set", *settings)


def assignments(folder, names=PATIENTS):
    model = load_model(folder)
    folds = [fold.manifest for fold in load_folds(model)]
    return {name: split_assignment_of(Case(name), model.manifest, folds) for name in names}


@pytest.fixture(scope="module")
def folded(crops, tmp_path_factory):
    """It was paused once on the way."""
    folder, settings = tmp_path_factory.mktemp("models") / "folded", [*TINY, "folds=2", "validation_share=0.3"]
    assert train("2d", [crops], folder, *settings, options=["--pause-after", "1e-9"]) == 3
    assert train("2d", [crops], folder, *settings, "folds=3") == 2
    assert train("2d", [crops], folder, *settings) == 0
    return folder


@pytest.fixture(scope="module")
def fine_tune(crops, tmp_path_factory):
    """Call to fine-tune the default model in two folds, within three minutes of a clock on which a step takes 30 s.

    It gives the model's folder. p0 is one of that model's training patients, and p1 and p2 are one patient.
    """
    folder = tmp_path_factory.mktemp("fine-tuned")
    (folder / "names.csv").write_text("case,patient\np0,LUNG1-002\np1,A-1\np2,A-1\n")
    options = ["--patients", folder / "names.csv", "--init", "default", "--minutes", "3"]
    settings = ["folds=2", 'train_members=["slicewise"]', "batch_size=1", "patch_scale=0.2", "tune=false"]

    def call():
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("lungcancerseg_training.engine.monotonic", itertools.count(0, 30).__next__)
            assert train("default", [crops], folder / "model", *settings, options=options) == 0
        return folder / "model"

    return call


@pytest.fixture(scope="module")
def fine_tuned(fine_tune):
    return load_model(fine_tune())


def test_batch_gives_each_patient_the_fold_that_held_them_out(folded, write_crops, tmp_path):
    data, out = write_crops(tmp_path / "data", [*range(6), 20]), tmp_path / "out"
    assert run("batch", data, "-o", out, "--model", folded, "--device", "cpu") == 0
    table = read_table(folded.with_suffix(".training") / "patients.csv")
    planned = dict(zip(table.texts("case"), map(int, table.texts("fold")), strict=True))
    models = [load_model(folded), *load_folds(load_model(folded))]
    predictions = {case.name: case.prediction for case in with_predictions([], [out], [], None)}
    assert {name: own.fold for name, own in predictions.items()} == planned | {"p20": None}
    assert {(own.split, own.partition) for own in predictions.values()} == {("held out", "test")}
    for case in batch_cases(out):
        used = models[case.entry.fold or 0]
        assert (case.report().model_sha256, case.report().in_training_set) == (used.sha256, False)
        assert case.name not in used.manifest.training_patients
    assert sorted(read_table(out / "summary.csv").texts("fold")) == ["", *"111222"]
    assert "Out of fold" in (folded / "README.md").read_text(encoding="utf-8")

    assert run("batch", data, "-o", out, "--model", folded, "--device", "cpu", "--no-folds") == 0
    assert {case.report().model_sha256 for case in batch_cases(out)} == {models[0].sha256}
    partitions = {case.name: case.entry.partition for case in batch_cases(out)}
    assert partitions == dict(zip(table.texts("case"), table.texts("status"), strict=True)) | {"p20": "test"}
    assert sorted(partitions.values()) == ["test", *["training"] * 4, *["validation"] * 2]


def test_a_case_with_the_names_of_two_folds_patients_is_not_held_out(folded):
    model = load_model(folded)
    folds = [fold.manifest for fold in load_folds(model)]
    case = Case(folds[0].training_patients[0].upper(), aliases=(folds[1].training_patients[0],))
    assignment = split_assignment_of(case, model.manifest, folds)
    assert (assignment.split, assignment.fold) == ("trained on", None)


def test_a_changed_fold_is_refused(folded, crops, tmp_path, capsys):
    copy = shutil.copytree(folded, tmp_path / "copy")
    shutil.copytree(copy / "folds/1", copy / "folds/2", dirs_exist_ok=True)
    assert run("batch", crops, "-o", tmp_path / "out", "--model", copy) == 2
    assert "missing or has changed" in capsys.readouterr().err


def test_an_ensemble_holds_a_patient_out_of_all_its_models(folded, crops, tmp_path):
    assert train("2d", [crops], tmp_path / "other", *TINY, "folds=3") == 0
    assert run("ensemble", folded, tmp_path / "other", "-o", tmp_path / "both") == 0
    sources = [load_folds(load_model(folder)) for folder in (folded, tmp_path / "other")]
    folds = load_folds(load_model(tmp_path / "both"))
    assert len(folds) > 2
    for name, assignment in assignments(tmp_path / "both").items():
        assert assignment.split == "held out"
        card = (folds[assignment.fold - 1].folder / "README.md").read_text(encoding="utf-8")
        used = [fold for own in sources for fold in own if fold.sha256[:12] in card]
        assert [name in fold.manifest.training_patients for fold in used] == [False, False]


def test_an_ensemble_with_a_model_that_saw_the_patient_does_not_hold_them_out(folded, tmp_path):
    assert run("ensemble", folded, folded / "folds/1", "-o", tmp_path / "both") == 0
    expected = {name: "held out" if own.fold == 1 else "trained on" for name, own in assignments(folded).items()}
    assert {name: own.split for name, own in assignments(tmp_path / "both").items()} == expected


def test_the_folds_and_the_whole_model_share_the_minutes(fine_tuned):
    """Each has a minute, of which a third is for its one network."""
    for model in (fine_tuned, *load_folds(fine_tuned)):
        assert "1 steps in 0.5 min" in (model.folder / "README.md").read_text(encoding="utf-8")


def test_each_fold_keeps_a_patients_scans_together_and_has_validation_patients(fine_tuned):
    assert set(PATIENTS) <= set(fine_tuned.manifest.training_patients)
    for fold in load_folds(fine_tuned):
        assert set(PATIENTS) & set(fold.manifest.validation_patients)
        for names in (fold.manifest.training_patients, fold.manifest.validation_patients):
            assert ("p1" in names) == ("p2" in names)


def test_no_fold_holds_out_a_patient_whom_the_initial_model_knows_by_another_name(fine_tuned):
    folds = [fold.manifest for fold in load_folds(fine_tuned)]
    assert [sum(name in fold.training_patients for fold in folds) for name in PATIENTS] == [2, 1, 1, 1, 1, 1]


def test_a_repeated_run_trains_no_fold_again(fine_tune, fine_tuned, capsys):
    assert load_model(fine_tune()).manifest.folds == fine_tuned.manifest.folds
    assert "Fold 1 of 2" not in capsys.readouterr().out


def test_a_format_2_model_with_folds_opens_and_holds_nobody_out(crops, tmp_path):
    """Release 0.3.0 trained it on the six crops with the preset 2d and two folds."""
    shutil.unpack_archive(Path(__file__).with_name("model-format-2.zip"), tmp_path / "old")
    assert load_model(tmp_path / "old").manifest.format_version == 2
    assert run("batch", crops / "images/p0.nii.gz", "-o", tmp_path / "out", "--model", tmp_path / "old") == 0
    (case,) = batch_cases(tmp_path / "out")
    assert (case.entry.split, case.entry.partition, case.entry.fold) == ("trained on", "training or validation", None)
