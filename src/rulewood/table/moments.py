"""Encoded dates and times as text, and back."""

import datetime as dt
import math
import re
from zoneinfo import ZoneInfo

from rulewood.table.cells import MICROSECONDS_A_DAY, temporal_number
from rulewood.table.schema import Kind

_EPOCH = dt.datetime(1970, 1, 1)
_DURATION = re.compile(r"(-?)(?:(\d+) days?,? ?)?(?:(\d+):(\d\d):(\d\d(?:\.\d+)?))?")


def moment_of(number: float, kind: Kind, time_zone: str | None = None) -> dt.date | dt.time | dt.timedelta:
    """The last moment that is at most ``number``, so that a test against either gives the same answer."""
    span = dt.timedelta(microseconds=math.floor(number) * (MICROSECONDS_A_DAY if kind == "date" else 1))
    if kind == "duration":
        return span
    moment = _EPOCH + span
    if kind == "datetime":
        return moment if time_zone is None else moment.replace(tzinfo=dt.UTC).astimezone(ZoneInfo(time_zone))
    return moment.date() if kind == "date" else moment.time()


def moment_text(number: float, kind: Kind, time_zone: str | None = None) -> str:
    moment = moment_of(number, kind, time_zone)
    return f"-{-moment}" if isinstance(moment, dt.timedelta) and number < 0 else str(moment)


def is_printable(bound: float, kind: Kind, time_zone: str | None = None) -> bool:
    """Whether a threshold is inside the calendar, or for a time the day, so that its text says the same."""
    if kind == "number" or math.isinf(bound):
        return True
    try:
        moment_text(bound, kind, time_zone)
    except (OverflowError, ValueError, KeyError, OSError):  # The last two are for an unknown time zone.
        return False
    return kind != "time" or 0 <= bound < MICROSECONDS_A_DAY


def parse_moment(text: str, kind: Kind) -> dt.datetime | dt.time | dt.timedelta:
    """Read ISO 8601 text, or a duration as ``moment_text`` writes it. Raises ValueError for anything else."""
    if kind == "time":
        return dt.time.fromisoformat(text)
    if kind != "duration":
        return dt.datetime.fromisoformat(text)
    if not text.strip("-") or not (parts := _DURATION.fullmatch(text)):
        raise ValueError(f"{text!r} is not a duration")
    days, hours, minutes, seconds = (float(part or 0) for part in parts.groups()[1:])
    return dt.timedelta(days=days, hours=hours, minutes=minutes, seconds=seconds) * (-1 if parts[1] else 1)


def moment_number(value: object, kind: Kind, time_zone: str | None = None) -> float:
    """Encode one date or time, given as an object or as text. Raises ValueError if it is not of this kind."""
    moment = parse_moment(value.strip(), kind) if isinstance(value, str) else value
    if isinstance(moment, dt.date) and kind in ("date", "datetime"):
        if not isinstance(moment, dt.datetime):
            moment = dt.datetime.combine(moment, dt.time())
        if kind == "date":
            moment = moment.date()
        elif time_zone is not None and moment.tzinfo is None:
            moment = moment.replace(tzinfo=ZoneInfo(time_zone))
    found = temporal_number(moment)
    if found is not None and found[0] == "datetime" and kind == "date":
        return found[1] // MICROSECONDS_A_DAY
    if found is None or found[0] != kind:
        raise ValueError(f"{value!r} is not a {kind}")
    return found[1]
