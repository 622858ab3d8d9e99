"""What a batch folder remembers over several runs. The model is scripted."""

import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from shapes import save
from standin.scripted_model import LARGE, SMALL, ball, scripted_result, small_chest
from synthetic_dicom import write_ct

from LungCancerSegLib.cli.main import main
from LungCancerSegLib.cohort.batch.batch_folder import batch_cases
from LungCancerSegLib.cohort.execution import dask_cluster
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.tables import read_table
from LungCancerSegLib.imaging.phantom import TUMOUR_CENTRE_LPS_MM
from LungCancerSegLib.networks.model import load_model

STORED = Path(__file__).parents[1] / "stored/format-1/batch"
ONE, OTHER, NOTHING = small_chest([(LARGE, 10, 0.9)]), small_chest([(SMALL, 6, 0.9)]), small_chest([(SMALL, 6, 0.2)])


@pytest.fixture(autouse=True)
def scripted(monkeypatch, tmp_path):
    """It refuses a scan in which it finds nothing."""
    model = load_model("luca")

    def segment(scan, lungs):
        if not (result := scripted_result(scan)).candidates:
            raise InputError("It shows too little of the lungs.")
        return type(result)(**vars(result) | {"model_sha256": model.sha256})

    segmenter = SimpleNamespace(model=model, device="CPU", segment=segment)
    monkeypatch.setattr("LungCancerSegLib.cohort.batch.batch_case.shared_segmenter", lambda job: segmenter)
    monkeypatch.setattr("lungcancerseg_study.plots.png", lambda figure: b"")
    monkeypatch.chdir(tmp_path)


def batch(source, *options, **scans):
    for name, ct in scans.items():
        save(ct, Path(source, f"{name}.nrrd"))
    return main(["batch", source, "-o", "out", "--model", "luca", *options])


def statuses(folder="out"):
    return {case.name: case.state()[0] for case in batch_cases(folder)}


def column(file, name):
    table = read_table(Path(file))
    return dict(zip(table.texts("case"), table.texts(name), strict=True))


def contents():
    return {file: file.read_bytes() for file in Path("out").rglob("[!.]*") if file.is_file()}


def evaluate(folder, names, mask, *options):
    for name in names:
        save(mask, Path(f"labels/{name}.nrrd"))
    return main(["evaluate", str(folder), "--reference", "labels", "-o", "scores", "--jobs", "1", *options])


def test_a_second_cohort_never_replaces_the_first(capsys):
    batch("first", p1=ONE)
    before = contents()
    assert batch("second", P1=OTHER, p2=OTHER) == 2
    assert "from another input" in capsys.readouterr().err
    assert contents() == before
    Path("second/P1.nrrd").unlink()
    assert batch("second") == 0
    assert column("out/summary.csv", "status") == {"p1": "ok", "p2": "ok"}


def test_another_commands_summary_is_not_replaced():
    Path("out").mkdir()
    Path("out/summary.csv").write_text("metric,mean\ndice,0.8\n")
    assert (batch("scans", p1=ONE), Path("out/summary.csv").read_text()) == (2, "metric,mean\ndice,0.8\n")


def test_a_cohort_that_moved_or_is_run_in_part_keeps_its_results():
    batch("first", p1=ONE, p2=OTHER, p3=OTHER)
    assert batch("first/p1.nrrd") == 0
    assert set(statuses().values()) == {"done"}
    Path("first").rename("moved")
    Path("moved/p3.nrrd").rename("moved/p4.nrrd")
    assert batch("moved") == 0
    assert statuses() == {"p1": "done", "p2": "done", "p3": "stale", "p4": "done"}


def test_a_replaced_scan_is_stale_until_it_is_run_again_and_every_earlier_result_is_kept():
    batch("scans", p1=ONE)
    first = Path("out/p1/candidates.seg.nrrd").read_bytes()
    save(ONE, Path("scans/p1.nrrd"))
    assert statuses() == {"p1": "done"}
    save(OTHER, Path("scans/p1.nrrd"))
    assert statuses() == {"p1": "stale"}
    for read in (batch_cases("out")[0].read_result, batch_cases("out")[0].read_ct):
        with pytest.raises(InputError, match="has changed"):
            read()
    assert (batch("scans"), batch("scans", p1=NOTHING)) == (0, 1)
    assert statuses() == {"p1": "failed"}
    assert Path("out/p1/outdated-1/candidates.seg.nrrd").read_bytes() == first
    assert Path("out/p1/outdated/candidates.seg.nrrd").is_file()


def test_a_case_opens_with_its_ct_though_the_folder_names_no_path():
    write_ct(Path("scans/Müller Erika"), ONE)
    assert batch("scans") == 0
    [case] = batch_cases("out")
    assert case.read_ct().identity.sha256 == case.read_result().scan.sha256 == ONE.sha256()
    assert not any("Erika" in data.decode("latin-1") for data in contents().values())
    [copy] = batch_cases(shutil.copytree("out", "shared"))
    assert len(copy.read_result().candidates) == 1
    with pytest.raises(InputError, match="does not say where"):
        copy.read_ct()


@pytest.mark.slow
def test_a_second_batch_is_kept_out_until_the_first_ends_or_is_killed(capsys):
    Path("out").mkdir()
    code = "import filelock; lock = filelock.FileLock('out/.lock'); lock.acquire(); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        assert batch("scans", p1=ONE) == 2
        holder.kill()
    assert "Another batch" in capsys.readouterr().err
    assert batch("scans") == 0


def test_a_batch_that_cannot_start_changes_nothing(monkeypatch):
    batch("scans", p1=ONE)
    before = contents()
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert batch("scans", "--scheduler", "unused", p2=OTHER) == 2
    assert contents() == before


@pytest.mark.slow
def test_a_cluster_without_workers_says_so(capsys):
    from distributed import LocalCluster

    with (
        LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster,
        dask_cluster(cluster.scheduler_address) as executor,
        pytest.raises(TimeoutError),
    ):
        executor.submit(int).result(timeout=1.5)
    assert "no workers" in capsys.readouterr().err


@pytest.mark.slow
def test_evaluate_counts_a_refusal_as_a_miss_and_superseded_results_not_at_all():
    batch("scans", old=ONE, refused=NOTHING, replaced=ONE)
    Path("scans/old.nrrd").rename("scans/new.nrrd")
    batch("scans")
    save(OTHER, Path("scans/replaced.nrrd"))
    tumour = ball(LARGE, 10.8)
    assert evaluate("out", ("old", "new", "refused", "replaced"), tumour) == 0
    dice = {name: float(value) for name, value in column("scores/cases.csv", "dice").items()}
    assert dice == pytest.approx({"new": 1, "refused": 0}, abs=0.03)
    assert set(column("scores/cases.csv", "split").values()) == {"held out"}
    left_out = column("scores/left_out.csv", "reason")
    assert ("no longer" in left_out["old"], "has changed" in left_out["replaced"]) == (True, True)


def test_a_result_is_not_scored_against_contours_of_another_scan(capsys):
    batch("scans", p1=ONE, p2=small_chest([(LARGE, 9, 0.9)]))
    Path("labels").mkdir()
    shutil.copy("out/p2/candidates.seg.nrrd", "labels/p1.seg.nrrd")
    assert evaluate("out", (), None) == 2
    assert "different scans" in capsys.readouterr().err


@pytest.mark.slow
def test_a_batch_of_release_0_2_opens_whole_without_its_claim_of_held_out(phantom):
    expected = {"LUNG1-002": "done", "blank": "failed", "lung_003": "done", "stranger": "done", "renamed": "stale"}
    assert statuses(STORED) == expected
    [candidate] = batch_cases(STORED)[0].report().candidates
    assert (candidate.volume_cm3, candidate.centre_lps_mm) == (
        pytest.approx(14.265),
        pytest.approx(TUMOUR_CENTRE_LPS_MM, abs=3),
    )
    assert evaluate(STORED, expected, phantom[1]) == 0
    splits = column("scores/cases.csv", "split")
    assert splits == {"LUNG1-002": "trained on", "blank": "unknown", "lung_003": "unknown", "stranger": "unknown"}
    assert [float(value) > 0.85 for value in column("scores/cases.csv", "dice").values()] == [False, True, True, True]


@pytest.mark.slow
def test_a_batch_of_release_0_2_is_not_written_over_by_other_scans():
    shutil.copytree(STORED, "out")
    before = contents()
    assert batch("scans", stranger=ONE) == 2
    assert contents() == before


def test_a_batch_of_release_0_3_0_does_not_tell_training_from_validation():
    batch("in", p1=ONE, p2=OTHER)
    entry = '{{"name": "{}", "status": "done", "reason": "", "source": "", "cohort": "", "split": "{}"}}'
    cases = f"{entry.format('p1', 'trained on')}, {entry.format('p2', 'held out')}"
    Path("out/batch.json").write_text(f'{{"format_version": 1, "cases": [{cases}]}}')
    found = [(case.state()[0], case.entry.partition, case.entry.fold) for case in batch_cases("out")]
    assert found == [("done", "training or validation", None), ("done", "test", None)]
