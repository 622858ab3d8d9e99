"""Telling the phases of a 4D-CT, their order, the average and the MIP from what the volumes are called.

Names are only hints. `motion.phase_checks` checks them against what the images show.
"""

import itertools
import math
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.errors import InputError

Projection = Literal["average", "mip", "minip"]

AVERAGE, MIP = "average", "MIP"
ABOUT_PROJECTIONS = ("average", "projection")
"""The kinds of warning that say that a scan is an average or a MIP."""

ONE_4D_CT = "Give the phases of one 4D-CT."

COUNTER = "#"
"""Goes before a name that is a scanner's own count, such as a series number, and so no percentage."""

SMALLEST_SECOND_SET = 3
"""Fewer volumes of another kind are strays, and more are another 4D-CT."""

PROJECTION_WORDS: dict[Projection, str] = {
    "minip": "(t-?)?min-?ip|minimum(?![ _-]*(in|ex)(h|sp))",
    "mip": "t?mip|(t-?)?max-?ip|maximum(?![ _-]*(in|ex)(h|sp))",
    "average": "avg|ave|average|averaged|aip|aveip|avgip|mean",
}

_NUMBER = r"(?<![\d.])(\d{1,3}(?:[.,]\d{1,3})?)"
_PER_CENT = r"\s*(?:%|pct|per ?cent)"
_DIRECTION = r"(?<![a-z])(in|ex)(?:h|hale|halation|s?p|s?piration)?(?![a-z])"
_RANGE = re.compile(
    r"(?<![\w.])\d{1,2}(?:\.\d)?\s*%\s*(?:->?|to)\s*\d{1,3}(?:\.\d)?\s*%|(?<![\w.])\d?0\s*-\s*\d{2,3}\s*%"
)
_SETTING = (
    r"(?<![a-z])(?:asir(?:-?v)?|(?<!low[ _-])dose|mas|blend(?:ing)?|mix(?:ed)?|strength|zoom|overlap"
    r"|cardiac|r-?r|(?:best)?(?:diast|syst)(?:ole|olic)?)(?![a-z])"
)
_OTHER_PERCENTAGE = re.compile(
    rf"{_SETTING}[\W_]*\d+{_PER_CENT}|(?<![\d.])\d+{_PER_CENT}[ _]*{_SETTING}(?![\W_]*\d+{_PER_CENT})"
)
"""Matches the percentage of a reconstruction's strength, of a dose or of the heartbeat."""

_CONTRAST_PHASE = re.compile(r"arterial|venous|portal|delayed|equilibrium|native|unenhanced|(?:non|pre)[ _-]?contrast")
_TARGET_PHASE = re.compile(rf"(?<![a-z])t\s*=\s*{_NUMBER}")
_AMPLITUDES = (
    re.compile(rf"{_NUMBER}(?:{_PER_CENT})?[ _-]*{_DIRECTION}"),
    re.compile(rf"{_DIRECTION}[ _-]*{_NUMBER}{_PER_CENT}"),
)
_PERCENTAGE = re.compile(_NUMBER + _PER_CENT)
_PLAIN_NUMBER = re.compile(r"\d{1,9}(?:\.\d{1,9})?")
_BY_NUMBER = re.compile(r"no\.?\s*(\d{1,9})", re.IGNORECASE)
_FEWEST_PLAIN_PHASES = 4
_FEWEST_IN_A_BREATH, _MOST_CHOSEN_PHASES = 4, 5
_NEAR_AN_END_PERCENT, _NEAR_AN_END_OF_AMPLITUDE = 5, 15
_MOST_NAMED_AS_MISSING = 20


@dataclass(frozen=True)
class Arrangement:
    """Which volume is which, by index. `phases` are in breathing order, with short labels such as "50%" or "3".

    `others` are no part of the breathing cycle, such as a free-breathing CT or one of two averages. `missing` labels
    the gaps between the phases. `names_both_ends` is set if the names include words such as "inhale" and "exhale".
    """

    phases: tuple[int, ...]
    labels: tuple[str, ...]
    average: int | None = None
    mip: int | None = None
    others: tuple[int, ...] = ()
    missing: tuple[str, ...] = ()
    names_both_ends: bool = False

    @property
    def warnings(self) -> tuple[Caution, ...]:
        return breath_warnings(self.labels, self.missing, self.names_both_ends)


class UnnamedPhases(InputError):
    """The names give no order."""


class NotBreathing(InputError):
    """The names say that the volumes differ in something else than the breath."""


@dataclass(frozen=True, order=True)
class _CyclePoint:
    """A position in the breathing cycle. Amplitudes rise while breathing in, and then fall."""

    order: float
    value: float
    unit: Literal["", "%", "% In", "% Ex"]

    @classmethod
    def of(cls, value: float, unit: Literal["", "%", "% In", "% Ex"]) -> "_CyclePoint":
        return cls(201 - value if unit == "% Ex" else value, value, unit)

    def __str__(self) -> str:
        return f"{self.value:.10g}{self.unit}"


def projection_kind(name: str) -> Projection | None:
    kinds = (kind for kind, words in PROJECTION_WORDS.items() if re.search(f"(?<![a-z])({words})(?![a-z])", name, re.I))
    return next(kinds, None)


def percent_phase(name: str) -> str | None:
    """The label of the phase, if the name states one in per cent."""
    place = None if projection_kind(name) else _stated(name)
    return str(place) if place else None


def is_called(label: str, wanted: str) -> bool:
    """Whether `wanted`, such as "50", "050" or "50.0 %", spells this label. "no.10" is only ever a plain number."""
    if number := _BY_NUMBER.fullmatch(wanted := wanted.strip()):
        return label == str(int(number[1]))
    if _PLAIN_NUMBER.fullmatch(wanted):
        return str(_CyclePoint.of(float(wanted), "")) == label.removesuffix("%")
    return label.casefold() in (wanted.casefold(), (percent_phase(wanted) or wanted).casefold())


def may_be_percentage(wanted: str) -> bool:
    """Whether a user may mean a phase in per cent by this bare number."""
    return bool(_PLAIN_NUMBER.fullmatch(wanted.strip())) and float(wanted) < 100 and float(wanted) % 5 == 0


def require_one_meaning(wanted: str, labels: Sequence[str]) -> None:
    """Refuses a number, such as 10, that is one phase's own and would be another's percentage."""
    own = next((index for index, label in enumerate(labels) if is_called(label, wanted)), None)
    if own is None or "%" in labels[own] or not may_be_percentage(wanted):
        return
    index = float(wanted) * len(labels) / 100
    if index.is_integer() and index != own:
        raise InputError(
            f"The phases are only numbered, from {labels[0]} to {labels[-1]}, so '{wanted}' could be a number or a "
            f"percentage. Write no.{labels[own]} for that number, or no.{labels[int(index)]} for {wanted} % of the way."
        )


def breath_warnings(
    labels: Sequence[str], missing: Sequence[str], names_both_ends: bool = False
) -> tuple[Caution, ...]:
    """A warning if an IGTV from the phases with these labels may not cover the whole breath."""
    # A few plain numbers may as well be the start of a longer row.
    fewest = _FEWEST_IN_A_BREATH if any(map(_stated, labels)) else _MOST_CHOSEN_PHASES + 1
    if not missing and len(labels) >= fewest and (_has_both_ends(labels) or not _is_amplitude(labels)):
        return ()
    used = f"only {len(labels)} breathing phases ({', '.join(labels)})"
    absent = f" Missing phases: {', '.join(missing)}." if missing else ""
    if len(labels) <= _MOST_CHOSEN_PHASES and (names_both_ends or _has_both_ends(labels)):
        text = f"The IGTV is from {used}. They include both ends of the breath, but not the whole path between."
        return (Caution("few_phases", text + absent),)
    text = f"The IGTV is from {used}, which may not cover the whole breath, so it may be too small."
    return (Caution("missing_phases", text + absent),)


def arrange_phases(names: Sequence[str | Sequence[str]], *, in_order: bool = False) -> Arrangement:
    """Tells the phases, their order, the average and the MIP from the volumes' names.

    Each volume has one name, or as many as the others, of which the most trusted comes first. With `in_order`, a
    person has listed the phases: they stay as listed, unless their names give all of them an order.
    """
    rows = [(row,) if isinstance(row, str) else tuple(row) for row in names]
    kinds = [next(filter(None, map(projection_kind, row)), None) for row in rows]
    plain = [index for index, kind in enumerate(kinds) if kind is None]
    if len(plain) < 2:
        raise InputError(f"A 4D-CT needs at least two breathing phases, and {len(plain)} was found. Give all of them.")
    columns = [dict(zip(plain, column, strict=True)) for column in itertools.zip_longest(*(rows[i] for i in plain))]
    columns = [{index: name for index, name in column.items() if name} for column in columns]
    places = next(filter(None, map(_by_percent, columns)), {})
    if not places:
        places = next(filter(None, map(_by_number, columns)), {})
        if in_order and len(places) < len(plain):
            places = {index: _CyclePoint.of(number, "") for number, index in enumerate(plain, 1)}
        for column in columns:
            _require_breathing([column.get(index, "") for index in places], places.values())
    if not places:
        raise UnnamedPhases("The volumes' names do not say which breathing phase each is. List the phases in order.")
    if repeated := [place for place, count in Counter(places.values()).items() if count > 1]:
        raise InputError(
            f"There is more than one volume for phase {', '.join(map(str, sorted(repeated)))}, as with two 4D-CTs or "
            "two reconstructions. Give each phase once."
        )
    phases = sorted(places, key=places.__getitem__)
    average, mip = (kinds.index(kind) if kinds.count(kind) == 1 else None for kind in ("average", "mip"))
    return Arrangement(
        phases=tuple(phases),
        labels=tuple(str(places[index]) for index in phases),
        average=average,
        mip=mip,
        others=tuple(index for index in range(len(rows)) if index not in (*phases, average, mip)),
        missing=_missing([places[index] for index in phases]),
        names_both_ends={"in", "ex"} <= {end for index in phases for end in _ends_named(rows[index])},
    )


def _stated(name: str) -> _CyclePoint | None:
    """The phase or amplitude that a name states in per cent, if any."""
    name = name.lower()
    if target := _TARGET_PHASE.search(name):
        return _percent(target[1], "%")
    if not _PERCENTAGE.search(name) and not re.search(r"\d_?(in|ex)(?![a-z])", name):
        return None
    name = _OTHER_PERCENTAGE.sub(" ", _RANGE.sub(" ", name))
    patterns = list(_AMPLITUDES)
    if re.search(rf"{_DIRECTION}[ _-]*\d+\s*%", name):  # the direction comes before its number
        patterns.reverse()
    for pattern in patterns:
        if match := pattern.search(name):
            number, direction = sorted(match.groups())
            return _percent(number, "% In" if direction == "in" else "% Ex")
    numbers = _PERCENTAGE.findall(name)
    return _percent(numbers[-1], "%") if numbers else None


def _percent(number: str, unit: Literal["%", "% In", "% Ex"]) -> _CyclePoint | None:
    value = float(number.replace(",", "."))
    return _CyclePoint.of(value, unit) if value <= 100 else None


def _by_percent(names: dict[int, str]) -> dict[int, _CyclePoint]:
    places = {index: place for index, name in names.items() if (place := _stated(name))}
    places = _without_strays(places, names)
    if any(place.unit == "%" for place in places.values()):  # as in "0% inhale", "10%", ...
        places = {index: _CyclePoint.of(place.value, "%") for index, place in places.items()}
    return places if len(set(places.values())) > 1 else {}


def _without_strays(places: dict[int, _CyclePoint], names: dict[int, str]) -> dict[int, _CyclePoint]:
    """Drops a volume that is worded unlike the others, such as "Chest 50%", unless they lack that phase."""
    words = {index: tuple(re.findall("[a-z]+", re.sub(_DIRECTION, "", names[index].lower()))) for index in places}
    counts = Counter(words.values())
    smallest_set = min(SMALLEST_SECOND_SET, max(counts.values(), default=0))
    kept = {index: place for index, place in places.items() if counts[words[index]] >= smallest_set}
    values = {place.value % 100 for place in kept.values()}
    is_tenths = all(value % 10 == 0 for value in values) and len(values) > _MOST_CHOSEN_PHASES
    return {
        index: place
        for index, place in places.items()
        if index in kept
        or (place not in kept.values() and place.unit != "%")
        or (place.value % 100 not in values and not (is_tenths and place.value % 10))
    }


def _require_breathing(names: Sequence[str], places: Collection[_CyclePoint]) -> None:
    """Refuses volumes that state no phase and differ by contrast, or by a percentage of something else."""
    names = [name.lower() for name in names]
    if len({tuple(_CONTRAST_PHASE.findall(name)) for name in names}) > 1:
        raise NotBreathing(f"The volumes are named as phases of contrast, not of breathing. {ONE_4D_CT}")
    is_a_breath = len(places) >= _FEWEST_PLAIN_PHASES and _CyclePoint.of(0, "%") in places
    if len({tuple(_OTHER_PERCENTAGE.findall(name)) for name in names}) > 1 and not is_a_breath:
        raise NotBreathing(
            "The volumes' percentages are those of a reconstruction, a dose or the heartbeat, not of breathing. "
            f"{ONE_4D_CT}"
        )


def _ends_named(names: Sequence[str]) -> list[str]:
    """The words "in" or "ex" for each name such as "end_exhale". Names with a percentage or a "mid" are not ends."""
    ends = (name.lower() for name in names if not _stated(name) and "mid" not in name.lower())
    return [end for name in ends for end in re.findall(r"(?<![a-z])(in|ex)(?:hal|s?pir)", name)]


def _is_amplitude(labels: Sequence[str]) -> bool:
    return any(label.endswith(("In", "Ex")) for label in labels)


def _has_both_ends(labels: Sequence[str]) -> bool:
    """Whether the labels include both ends of the breath: phases 0 % and 50 %, or amplitudes 0 % and 100 %."""
    values = [place.value for label in labels if (place := _stated(label))]
    if _is_amplitude(labels):
        return min(values) <= _NEAR_AN_END_OF_AMPLITUDE and max(values) >= 100 - _NEAR_AN_END_OF_AMPLITUDE
    from_middle = [abs(value - 50) for value in values]
    return bool(values) and min(from_middle) <= _NEAR_AN_END_PERCENT and max(from_middle) >= 50 - _NEAR_AN_END_PERCENT


def _by_number(names: dict[int, str]) -> dict[int, _CyclePoint]:
    """Orders the names that differ only in their numbers, by the last number that varies."""
    shapes = {index: _PLAIN_NUMBER.sub("#", name.casefold()) for index, name in names.items()}
    counts = Counter(shape for shape in shapes.values() if "#" in shape).most_common()
    if not counts:
        return {}
    alike = [index for index, shape in shapes.items() if shape == counts[0][0]]
    numbers = zip(*(map(float, _PLAIN_NUMBER.findall(names[index])) for index in alike), strict=True)
    varying = [values for values in numbers if len(set(values)) > 1]
    if not varying:
        return {}
    if len(counts) > 1 and counts[1][1] >= min(SMALLEST_SECOND_SET, counts[0][1]):
        raise InputError("There is more than one set of numbered volumes. Give the phases of one 4D-CT.")
    values = max(varying[::-1], key=lambda values: len(set(values)))
    is_percent = all(value % 5 == 0 and value < 100 for value in values)
    if 0 not in values:
        is_percent = is_percent and max(values) >= 30 and not names[alike[0]].startswith(COUNTER)
    return {index: _CyclePoint.of(value, "%" if is_percent else "") for index, value in zip(alike, values, strict=True)}


def _missing(places: Sequence[_CyclePoint]) -> tuple[str, ...]:
    """The labels of the gaps in evenly spaced phases. None are given for amplitudes and times, which may be uneven."""
    unit, values = places[0].unit, [place.value for place in places]
    if any(place.unit not in ("", "%") for place in places):
        return ()
    ends = [*values, values[0] + 100] if unit else values
    gaps = [after - before for before, after in itertools.pairwise(ends)]
    step = min(filter(None, gaps))
    if unit and all(value % 10 == 0 for value in values):
        step = math.gcd(*map(int, gaps))
    if (not unit and step != 1) or sum(gaps) / step > len(values) + _MOST_NAMED_AS_MISSING:
        return ()
    step = sum(gaps) / sum(round(gap / step) for gap in gaps)
    absent = [value + step * n for value, gap in zip(ends, gaps, strict=False) for n in range(1, round(gap / step))]
    return tuple(map(str, sorted(_CyclePoint.of(round(value % 100 if unit else value, 1), unit) for value in absent)))
