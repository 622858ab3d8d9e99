"""Downloading one public planning CT, LUNG1-001 of NSCLC-Radiomics, from the NCI Imaging Data Commons."""

import http.client
import urllib.parse
import urllib.request
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from xml.etree import ElementTree

from LungCancerSegLib.atomic import staging_folder
from LungCancerSegLib.errors import InputError

CREDIT = "LUNG1-001 of NSCLC-Radiomics (Aerts et al., doi:10.7937/K9/TCIA.2015.PF0M9REI), licence CC BY-NC 3.0."
BUCKET_URL = "https://s3.amazonaws.com/idc-open-data-cr"

_TIMEOUT_S = 30
_CONNECTIONS = 8


@dataclass(frozen=True)
class SampleSeries:
    """A series to download. `prefix` and `files` are its `crdc_series_uuid` and `instanceCount` in idc-index-data."""

    folder: str
    uid: str
    prefix: str
    files: int


SERIES = (
    SampleSeries(
        "ct",
        "1.3.6.1.4.1.32722.99.99.298991776521342375010861296712563382046",
        "40db0070-9773-413a-8d7e-c91c37c0006b",
        134,
    ),
    SampleSeries(
        "rtstruct",
        "1.3.6.1.4.1.32722.99.99.227938121586608072508444156170535578236",
        "1ba3cf27-75e2-4c5c-82f7-d67bdade722b",
        1,
    ),
)


def fetch_sample(
    folder: str | PathLike[str], progress: Callable[[str, float], None] = lambda _stage, _share: None
) -> Path:
    """Downloads the sample (72 MB) unless it is there, and returns the CT's folder, LUNG1-001/ct.

    The RTSTRUCT is in LUNG1-001/rtstruct. `progress` is told the stage and the share that is done, and may raise to
    cancel.
    """
    patient = Path(folder, "LUNG1-001")
    for series in SERIES:
        target = patient / series.folder
        if not target.exists():
            _download(series, target, progress)
        elif not all((target / _file_name(number)).is_file() for number in range(series.files)):
            raise InputError(f"{target} exists and is not the whole sample. Move it away, or choose another folder.")
    return patient / SERIES[0].folder


def _download(series: SampleSeries, target: Path, progress: Callable[[str, float], None]) -> None:
    stage = f"Downloading the {series.folder.upper()}"
    progress(stage, 0)
    keys = _keys(series)
    with staging_folder(target.parent) as staging:
        partial = staging / series.folder
        partial.mkdir()
        pool = ThreadPoolExecutor(_CONNECTIONS)
        try:
            for number, data in enumerate(pool.map(lambda key: _get(f"/{urllib.parse.quote(key)}"), keys)):
                if series.uid.encode() not in data:
                    raise _failure("the server sent something other than the sample")
                (partial / _file_name(number)).write_bytes(data)
                progress(stage, (number + 1) / len(keys))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        partial.rename(target)


def _keys(series: SampleSeries) -> list[str]:
    try:
        listing = ElementTree.fromstring(_get(f"?list-type=2&prefix={series.prefix}/"))
    except ElementTree.ParseError as error:
        raise _failure("the server sent something other than a list of files") from error
    keys = sorted(key.text for key in listing.iterfind("{*}Contents/{*}Key") if key.text and key.text.endswith(".dcm"))
    if len(keys) != series.files:
        raise _failure(f"the server lists {len(keys)} files in place of {series.files}")
    return keys


def _get(path: str) -> bytes:
    try:
        with urllib.request.urlopen(BUCKET_URL + path, timeout=_TIMEOUT_S) as response:
            return response.read()
    except (OSError, http.client.HTTPException) as error:
        raise _failure(str(getattr(error, "reason", error))) from error


def _file_name(number: int) -> str:
    return f"{number + 1:03}.dcm"


def _failure(cause: str) -> InputError:
    return InputError(
        f"The sample could not be downloaded ({cause}). Check the connection and HTTPS_PROXY, "
        "or get LUNG1-001 from the NCI Imaging Data Commons in a browser."
    )
