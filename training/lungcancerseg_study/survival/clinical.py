"""Reading who was alive at five years from clinical tables."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from LungCancerSegLib.cohort.patients import patient_key
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.tables import Table, is_missing, read_table

FIVE_YEARS = {"days": 1826, "months": 60, "years": 5}
CENSORED, NO_FOLLOW_UP = "Censored before five years.", "The time or the status is missing."

_DIED = dict.fromkeys(("1", "dead", "died", "deceased", "yes", "true"), True)
_DIED |= dict.fromkeys(("0", "alive", "living", "censored", "no", "false"), False)
_LONGEST_FOLLOW_UP_YEARS = 60


@dataclass(frozen=True)
class Columns:
    """A table's column names. `time` runs to death or the last follow-up, in `unit`; `death` says which."""

    case: str
    time: str
    death: str
    unit: str
    cohort: str | None = None


@dataclass(frozen=True)
class Patient:
    """A patient's outcome. `alive` is at five years; it is None, for the `reason`, where that is not known."""

    name: str
    cohort: str
    alive: bool | None
    reason: str = ""


_RADIOMICS = Columns("PatientID", "Survival.time", "deadstatus.event", "days")
_RADIOGENOMICS = ("Case ID", "Survival Status", "CT Date", "Date of Death", "Date of Last Known Alive")


def read_patients(paths: Sequence[Path], columns: Columns | None = None) -> dict[str, Patient]:
    """The patients by case key. A table is read by `columns` if it has them, else as a public collection's."""
    headers = [_RADIOMICS.case, _RADIOGENOMICS[0], *([columns.case] if columns else [])]
    tables = {path: read_table(path, header_has=headers) for path in paths}
    if columns and not any(table.find(columns.time) for table in tables.values()):
        names = ", ".join(dict.fromkeys(name for table in tables.values() for name in table.header))
        raise InputError(f"There is no column named '{columns.time}'. Check --time-column. The columns are: {names}.")
    patients: dict[str, Patient] = {}
    for path, table in tables.items():
        for patient in _patients(path, table, columns):
            if patient.name and patients.setdefault(patient_key(patient.name), patient) != patient:
                raise InputError(f"{path.name} lists {patient.name} again, with another outcome or cohort. Keep one.")
    return patients


def _patients(path: Path, table: Table, columns: Columns | None) -> Iterator[Patient]:
    if not (columns and table.find(columns.time)):
        if all(map(table.find, (_RADIOMICS.case, _RADIOMICS.time, _RADIOMICS.death))):
            return _by_columns(table, _RADIOMICS, "NSCLC-Radiomics")
        if all(map(table.find, _RADIOGENOMICS)):
            return _radiogenomics(table)
    if columns is None:
        raise InputError(
            f"Name the columns of {path.name} with --id-column, --time-column and --death-column, and give "
            f"--time-unit. It has: {', '.join(table.header)}."
        )
    return _by_columns(table, columns, path.stem)


def _by_columns(table: Table, columns: Columns, cohort: str) -> Iterator[Patient]:
    names = table.texts(columns.case)
    cohorts = table.texts(columns.cohort) if columns.cohort else [""] * len(names)
    spellings: dict[str, str] = {}
    rows = zip(table.lines, names, cohorts, table.numbers(columns.time), table.texts(columns.death), strict=True)
    for line, name, own_cohort, time, status in rows:
        place, label = f"{table.name}, line {line}", spellings.setdefault(own_cohort.casefold(), own_cohort)
        yield _patient(name, label or cohort, time, columns.unit, _died(status, place), place)


def _radiogenomics(table: Table) -> Iterator[Patient]:
    """Reads NSCLC-Radiogenomics' table, whose dates are shifted and count from the CT."""
    for line, name, status, scan, death, last_seen in zip(table.lines, *map(table.texts, _RADIOGENOMICS), strict=True):
        place = f"{table.name}, line {line}"
        died = _died(status, place)
        start, end = _date(scan, place), _date(death if died else last_seen, place)
        yield _patient(name, "NSCLC-Radiogenomics", (end - start).days if start and end else None, "days", died, place)


def _patient(name: str, cohort: str, time: float | None, unit: str, died: bool | None, place: str) -> Patient:
    if time is None or died is None:
        return Patient(name, cohort, None, NO_FOLLOW_UP)
    if not 0 <= 5 * time / FIVE_YEARS[unit] <= _LONGEST_FOLLOW_UP_YEARS:
        raise InputError(f"{place}: a follow-up of {time:g} {unit} is impossible. Correct it, or --time-unit.")
    if time >= FIVE_YEARS[unit]:
        return Patient(name, cohort, True)
    return Patient(name, cohort, False) if died else Patient(name, cohort, None, CENSORED)


def _died(cell: str, place: str) -> bool | None:
    word = cell.casefold()
    if is_missing(word):
        return None
    if word[1:2] in (".", ",") and not word[2:].strip("0"):
        word = word[0]
    if word not in _DIED:
        raise InputError(f"{place}: '{cell}' does not say whether the patient died. Use 1 or 0, or dead or alive.")
    return _DIED[word]


def _date(cell: str, place: str) -> datetime | None:
    if is_missing(cell):
        return None
    for form in ("%m/%d/%Y", "%Y-%m-%d"):
        with suppress(ValueError):
            return datetime.strptime(cell, form)
    raise InputError(f"{place}: '{cell}' is no date. Write dates as month/day/year or as 1994-12-31.")
