import csv
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time

import pytest
from shapes import cut_out, save
from synthetic_dicom import write_ct

from LungCancerSegLib.cli.main import main
from LungCancerSegLib.cohort.finding import find_cases
from LungCancerSegLib.networks.catalogue import shipped_models
from LungCancerSegLib.outputs.case_folder import CASE_FILES


@pytest.fixture(scope="module")
def tumour(phantom):
    return cut_out(phantom[0])


@pytest.fixture(scope="module")
def clear(phantom):
    return cut_out(phantom[0], (110, 10, 30))


@pytest.fixture
def scans(tmp_path):
    (tmp_path / "scans").mkdir()
    return tmp_path / "scans"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def batch(source, out, *options):
    return main(["batch", str(source), "-o", str(out), *map(str, options)])


def summary(out):
    return {row["case"]: row for row in csv.DictReader((out / "summary.csv").read_text(encoding="utf-8").splitlines())}


def written(out):
    return {report.parent.name: report.stat().st_mtime_ns for report in out.glob("*/report.json")}


def wait_for_a_report(out):
    deadline = time.monotonic() + 120
    while not written(out):
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.slow
def test_one_bad_case_never_stops_the_rest(scans, out, tumour, clear):
    save(tumour, scans / "a.1.nii.gz")
    save(clear, scans / "=SUM(A1).nrrd")
    (scans / "0 broken.nii.gz").write_bytes(b"nothing")
    (scans / "._a.1.nii.gz").write_bytes(b"a Mac's resource fork")
    assert batch(scans, out) == 1
    rows = summary(out)
    assert {name: (row["status"], row["candidates"]) for name, row in rows.items()} == {
        "a.1": ("ok", "1"),
        "'=SUM(A1)": ("ok", "0"),
        "0 broken": ("failed", ""),
    }
    assert "0 broken.nii.gz" in rows["0 broken"]["reason"]
    assert {file.name for file in (out / "a.1").iterdir()} == set(CASE_FILES)


@pytest.mark.slow
def test_namesakes_keep_their_own_results(scans, out, tumour, clear):
    save(tumour, scans / "one/ct.nii.gz")
    save(clear, scans / "two/CT.nrrd")
    assert batch(scans, out) == 0
    found = {
        row["source"]: len(json.loads((out / name / "report.json").read_text())["candidates"])
        for name, row in summary(out).items()
    }
    assert found == {"one/ct.nii.gz": 1, "two/CT.nrrd": 0}


@pytest.mark.slow
def test_a_training_patient_is_known_however_the_file_is_named(scans, out, clear):
    for name in ("lung1-002", "LUNG1-011_0000", "first/R01-033", "second/R01-033", "lung_003", "stranger"):
        save(clear, scans / f"{name}.nii.gz")
    assert batch(scans, out) == 0
    marks = {
        folder: json.loads((out / folder / "report.json").read_text())["in_training_set"] for folder in written(out)
    }
    assert len(marks) == 6
    assert [folder for folder, trained_on in marks.items() if not trained_on] == ["stranger"]


@pytest.mark.slow
def test_only_a_changed_input_or_model_is_recomputed(scans, tumour, clear, tmp_path):
    out = scans / "results"
    save(tumour, scans / "kept.nrrd")
    save(tumour, scans / "changed.mhd")
    batch(scans, out)
    first = written(out)
    (scans / "changed.raw").write_bytes(tumour.array[::-1].tobytes())
    assert batch(scans, out) == 0
    second = written(out)
    assert [name for name in second if second[name] != first[name]] == ["changed"]

    model = shutil.copytree(shipped_models()["default"], tmp_path / "model")
    manifest = json.loads((model / "manifest.json").read_text())
    (model / "manifest.json").write_text(json.dumps(manifest | {"threshold": 0.7}))
    batch(scans, out, "--model", model)
    assert all(time_ns != second[name] for name, time_ns in written(out).items())


@pytest.mark.slow
def test_a_case_that_now_fails_shows_no_old_result(scans, out, tumour):
    file = save(tumour, scans / "a.nii.gz")
    batch(scans, out)
    file.write_bytes(file.read_bytes()[:900])
    assert batch(scans, out) == 1
    assert [path.name for path in (out / "a").iterdir()] == ["outdated"]
    assert (out / "a/outdated/candidates.seg.nrrd").is_file()


@pytest.mark.slow
def test_a_killed_run_resumes(scans, out, tumour):
    for number in range(8):
        save(tumour, scans / f"{number}.nrrd")
    process = subprocess.Popen([sys.executable, "-m", "LungCancerSegLib.cli", "batch", scans, "-o", out])
    wait_for_a_report(out)
    process.kill()
    process.wait()
    before = written(out)
    assert len(before) < 8
    assert batch(scans, out) == 0
    assert before.items() <= written(out).items()
    assert [row["candidates"] for row in summary(out).values()] == ["1"] * 8
    assert not list(out.rglob(".partial-*"))


@pytest.mark.slow
def test_no_patient_name_leaves_a_dicom_tree(scans, out, tumour, capsys):
    write_ct(scans / "Müller Erika/planning", tumour)
    write_ct(scans / "second/Müller", tumour, PatientID="MÜLLER1950")
    write_ct(scans / "third", tumour, PatientID="P-18")
    cut = next((scans / "third").iterdir())
    cut = cut.rename(cut.with_name("CT.Müller.dcm"))
    cut.write_bytes(cut.read_bytes()[:-500])
    assert batch(scans, out) == 1
    assert sorted(row["status"] for row in summary(out).values()) == ["failed", "ok", "ok"]
    assert summary(out)["P-17"]["candidates"] == "1"
    texts = [file.read_text(encoding="utf-8") for file in out.rglob("*") if file.suffix in (".json", ".csv")]
    assert "müller" not in " ".join([*capsys.readouterr(), *map(str, out.rglob("*")), *texts]).casefold()


@pytest.mark.parametrize(
    "text",
    [
        "ct\na.nrrd\nsub/b.nii\n",
        "a.nrrd\nsub/b.nii",
        "\ufeffNote;PATH\r\nfirst;a.nrrd\r\n;\r\nx, y; sub\\b.nii \r\n",
        "Our cohort\n\nImage\na.nrrd\nsub/b.nii\n",
    ],
)
def test_a_list_reads_however_it_was_saved(scans, tumour, text):
    files = [save(tumour, scans / name) for name in ("a.nrrd", "sub/b.nii")]
    (scans / "list.csv").write_bytes(text.encode())
    assert [(case.name, *case.files) for case in find_cases(scans / "list.csv")] == [("a", files[0]), ("b", files[1])]


@pytest.mark.slow
def test_a_list_names_cases_safely_and_reports_what_is_missing(scans, out, tumour):
    save(tumour, scans / "a.nrrd")
    write_ct(scans / "dicom", tumour)
    (scans / "list.csv").write_text("case,ct\n../up,a.nrrd\nsummary.csv,dicom\ngone,gone.nii\nblank,\n")
    assert batch(scans / "list.csv", out) == 1
    assert [row["status"] for row in summary(out).values()] == ["ok", "ok", "failed", "failed"]
    assert len(written(out)) == 2


def test_a_folder_without_scans_is_refused(scans, out, capsys):
    assert batch(scans, out) == 2
    assert "No CT was found" in capsys.readouterr().err
    assert not out.exists()


@pytest.mark.slow
@pytest.mark.long
def test_a_cluster_finishes_though_a_worker_is_killed(scans, out, tumour):
    from distributed import Client, LocalCluster

    for number in range(8):
        save(tumour, scans / f"{number}.nrrd")
    write_ct(scans / "dicom", tumour)
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        victim, done_at_the_kill = cluster.workers[0].process.process, []

        def kill_one():
            wait_for_a_report(out)
            done_at_the_kill.append(len(written(out)))
            os.kill(victim.pid, signal.SIGKILL)

        killer = threading.Thread(target=kill_one)
        killer.start()
        assert batch(scans, out, "--scheduler", client.scheduler.address) == 0
        killer.join()
        assert victim.exitcode == -9
    assert done_at_the_kill[0] < 9
    assert [row["candidates"] for row in summary(out).values()] == ["1"] * 9
