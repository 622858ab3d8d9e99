"""result.json: a whole result with its masks and probabilities, from which a review can start."""

from pathlib import Path

import msgspec

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files import codec
from LungCancerSegLib.pipeline.result import Result

FORMAT_VERSION = 1


class _ResultDocument(msgspec.Struct):
    format_version: int
    result: msgspec.Raw
    voxels: dict[str, str]


def write_result_file(path: Path, result: Result) -> None:
    store = codec.TextStore()
    encoded = msgspec.Raw(codec.encode(result, store))
    path.write_bytes(msgspec.json.encode(_ResultDocument(FORMAT_VERSION, encoded, store.texts)))


def read_result_file(path: Path) -> Result:
    data = path.read_bytes()
    try:
        codec.format_version(data, FORMAT_VERSION)
        document = msgspec.json.decode(data, type=_ResultDocument)
        result: Result = codec.decode(bytes(document.result), Result, codec.TextStore(document.voxels))
    except codec.NewerFormat as error:
        raise InputError(f"{path.name} has the newer format {error}. Update LungCancerSeg.") from error
    except codec.DAMAGE as error:
        raise InputError(f"{path.name} is damaged. Segment the scan again.") from error
    return result
