"""Against a local server that answers as S3 does. The real one is never contacted."""

import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pytest
from synthetic_dicom import ct_slices, phantom, save, structure_set

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files import sample
from LungCancerSegLib.files.ct import read_ct
from LungCancerSegLib.files.dicom.images.tree import scan_tree


class Bucket(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        address = urlsplit(self.path)
        if address.query:
            prefix = parse_qs(address.query)["prefix"][0]
            keys = "".join(
                f"<Contents><Key>{key}</Key></Contents>" for key in self.server.files if key.startswith(prefix)
            )
            body = (
                f'<ListBucketResult xmlns="http://s3.amazonaws.com/doc/2006-03-01/">{keys}</ListBucketResult>'.encode()
            )
        else:
            body = self.server.files[address.path.removeprefix("/bucket/")]
        fault = self.server.fault if address.path.endswith("/7.dcm") or self.server.fault == "portal" else None
        body = b"<p>Please log in" if fault in ("portal", "other file") else body
        self.send_response(403 if fault == "forbidden" else 200)
        self.send_header("Content-Length", str(len(body) + (fault == "cut off")))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch, tmp_path):
    ct, contours = sample.SERIES
    slices = ct_slices(phantom(), SeriesInstanceUID=ct.uid)
    structures = structure_set(slices, {"GTV-1": []})
    structures.SeriesInstanceUID = contours.uid
    datasets = {f"{ct.prefix}/{number}.dcm": image for number, image in enumerate(slices)}
    datasets[f"{contours.prefix}/../../rs.dcm"] = structures
    with ThreadingHTTPServer(("127.0.0.1", 0), Bucket) as server:
        server.files = {key: save(dataset, tmp_path / "served").read_bytes() for key, dataset in datasets.items()}
        server.fault, server.requests, server.handle_error = None, 0, lambda *_: None
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(sample, "BUCKET_URL", f"http://127.0.0.1:{server.server_port}/bucket")
        monkeypatch.setattr(sample, "SERIES", (replace(ct, files=len(slices)), contours))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.slow
def test_the_sample_is_fetched_once_with_its_contours(server, command, tmp_path):
    status, output, _ = command("sample", "-o", tmp_path / "out")
    assert (status, "CC BY-NC 3.0" in output) == (0, True)
    requests, folder = server.requests, sample.fetch_sample(tmp_path / "out")
    assert server.requests == requests
    assert np.array_equal(read_ct(folder).ct.array, phantom().array)
    assert [file.path for file in scan_tree(tmp_path / "out").contours] == [folder.parent / "rtstruct" / "001.dcm"]


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["portal", "other file", "forbidden", "cut off"])
def test_a_failed_download_says_so_and_leaves_no_file(server, tmp_path, fault):
    server.fault = fault
    with pytest.raises(InputError, match="could not be downloaded"):
        sample.fetch_sample(tmp_path / "out")
    assert not list((tmp_path / "out").rglob("*.dcm"))


def test_progress_can_cancel(server, tmp_path):
    def cancel(_, share):
        if share > 0.3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sample.fetch_sample(tmp_path / "out", cancel)
    assert not list((tmp_path / "out").rglob("*.dcm"))


def test_a_users_own_folder_of_that_name_is_kept(server, tmp_path):
    (tmp_path / "LUNG1-001" / "ct").mkdir(parents=True)
    with pytest.raises(InputError, match="not the whole sample"):
        sample.fetch_sample(tmp_path)
    assert server.requests == 0


def test_the_series_uids_are_those_of_the_real_patient(lung1_001):
    for series in sample.SERIES:
        files = list((lung1_001 / series.folder).iterdir())
        assert len(files) == series.files
        assert series.uid.encode() in files[0].read_bytes()
