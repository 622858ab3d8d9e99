"""Running commands in order, so that a repeated run does only what is unfinished or out of date.

Each step has a folder, whose step.json holds the key of what went into it. A folder with another key is moved to
outdated/, from where it comes back if its key does. So nothing is lost, and no two settings lie side by side.
"""

import itertools
import shlex
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from lungcancerseg_study.reproduction.collections import CaseList
from LungCancerSegLib.atomic import staged_file
from LungCancerSegLib.cohort.fingerprint import fingerprint
from LungCancerSegLib.errors import InputError

DONE, CASES_FAILED, TO_DO = "done", "done, but some cases failed", "to do"
OUTDATED_FOLDER = "outdated"

Argument = str | Path | CaseList
RunCommand = Callable[[Sequence[str]], int]

_RECORD_FILE = "step.json"
_INTERRUPTED = 130


@dataclass(frozen=True, eq=False)
class PaperStep:
    """A command that writes to `output`, which is `folder` or lies in it. `results` are the files that others rely on.

    `words` decide the results, as does `also_depends_on`; `run_options`, such as the device, do not. `kept` files
    are copied into `folder`, since users may delete the working folder that they are in.
    """

    folder: Path
    output: Path
    words: tuple[Argument, ...]
    results: tuple[Path, ...]
    after: tuple["PaperStep", ...] = ()
    run_options: tuple[str, ...] = ()
    also_depends_on: str = ""
    resumes: bool = True
    kept: tuple[Path, ...] = ()

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def arguments(self) -> list[str]:
        words = (word.path if isinstance(word, CaseList) else word for word in self.words)
        return [*map(str, words), *self.run_options, "-o", str(self.output)]

    @property
    def command(self) -> str:
        return shlex.join(["lungcancerseg", *self.arguments])


class _StepRecord(msgspec.Struct, frozen=True):
    key: str
    state: str = TO_DO


def run_steps(steps: Sequence[PaperStep], run_command: RunCommand, on_change: Callable[[], None]) -> None:
    """Runs the steps that are not done, or in which cases failed. Their folders all lie side by side."""
    for number, step in enumerate(steps, 1):
        _put_in_order(steps)
        on_change()
        title = f"Step {number} of {len(steps)}, {step.name}"
        if state_of(step) == DONE:
            print(f"{title}: already done.", flush=True)
        else:
            print(f"{title}: {step.command}", flush=True)
            _run(step, run_command)
    on_change()


def state_of(step: PaperStep) -> str:
    record = _record(step.folder)
    is_current = record and record.key == _key(step) and all(file.is_file() for file in step.results)
    return record.state if record and is_current else TO_DO


def require_own_folders(steps: Sequence[PaperStep]) -> None:
    for step in steps:
        if not _record(step.folder) and (step.folder.is_file() or any(step.folder.glob("[!.]*"))):
            raise InputError(f"{step.folder} was not written by 'reproduce'. Move it away, or choose another -o.")


def _run(step: PaperStep, run_command: RunCommand) -> None:
    key = _key(step)
    assert key
    _save(step.folder, _StepRecord(key))
    if not step.resumes and step.output.exists():
        shutil.rmtree(step.output)
    _take_over_cache(step)
    for word in step.words:
        if isinstance(word, CaseList):
            word.write()
    status = run_command(step.arguments)
    if status == _INTERRUPTED:
        raise KeyboardInterrupt
    if status not in (0, 1):
        raise InputError(f"Step {step.name} failed. Fix the error above, and run the command again.")
    for file in step.kept:
        shutil.copy(file, step.folder)
    if missing := [file.name for file in step.results if not file.is_file()]:
        raise InputError(f"Step {step.name} wrote no {missing[0]}, which the next steps need. See {step.folder}.")
    _save(step.folder, _StepRecord(key, CASES_FAILED if status else DONE))


def _key(step: PaperStep) -> str | None:
    """A hash of all that goes into a step. None while a step that it comes after is unfinished."""
    earlier = []
    for other in step.after:
        key, record = _key(other), _record(other.folder)
        if not record or record.key != key or record.state == TO_DO or not all(map(Path.is_file, other.results)):
            return None
        earlier.append(fingerprint(other.results, key))
    return fingerprint([], ([_meaning(word, step.folder.parent) for word in step.words], step.also_depends_on, earlier))


def _meaning(word: Argument, root: Path) -> object:
    """The form of an argument that stays the same when the inputs or the whole output are moved."""
    if isinstance(word, CaseList):
        return word.collection.sha256, word.statuses
    if isinstance(word, Path):
        is_ours = word.is_relative_to(root) and (root / word.relative_to(root).parts[0] / _RECORD_FILE).is_file()
        return word.relative_to(root).as_posix() if is_ours else fingerprint([word], None)
    return word


def _put_in_order(steps: Sequence[PaperStep]) -> None:
    root = steps[0].folder.parent
    for folder in sorted({file.parent for file in root.glob(f"*/{_RECORD_FILE}")} - {step.folder for step in steps}):
        _set_aside(folder)
    for step in steps:
        key, record = _key(step), _record(step.folder)
        if record and record.key != key:
            _set_aside(step.folder)
        kept = [folder for folder in _outdated_copies(step) if (old := _record(folder)) and old.key == key]
        if kept and not step.folder.exists():
            kept[-1].rename(step.folder)


def _set_aside(folder: Path) -> None:
    parent = folder.parent / OUTDATED_FOLDER / folder.name
    parent.mkdir(parents=True, exist_ok=True)
    place = next(path for number in itertools.count(1) if not (path := parent / str(number)).exists())
    folder.rename(place)
    print(f"{folder.name} was made from other inputs or settings. It is kept as {place}.", flush=True)


def _outdated_copies(step: PaperStep) -> list[Path]:
    return sorted((step.folder.parent / OUTDATED_FOLDER / step.name).glob("[0-9]*"))


def _take_over_cache(step: PaperStep) -> None:
    """Reuses an outdated copy's cache. It goes by each case's content, so most of it may still apply."""
    caches = [folder / "cache" for folder in _outdated_copies(step) if (folder / "cache").is_dir()]
    if caches and not (step.folder / "cache").exists():
        caches[-1].rename(step.folder / "cache")


def _record(folder: Path) -> _StepRecord | None:
    """A folder's step record, if it has one. A damaged one matches no step."""
    try:
        return msgspec.json.decode((folder / _RECORD_FILE).read_bytes(), type=_StepRecord)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except msgspec.DecodeError:
        return _StepRecord("damaged")


def _save(folder: Path, record: _StepRecord) -> None:
    with staged_file(folder / _RECORD_FILE) as file:
        file.write_bytes(msgspec.json.encode(record))
