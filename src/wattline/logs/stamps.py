"""Dates and times of day, in the spellings that loggers and spreadsheets use."""

import re
from datetime import UTC, date, datetime, tzinfo
from functools import lru_cache
from typing import Literal, NamedTuple

from wattline.core.errors import WattlineError

DAY_S = 86400
_LEAP_YEAR = 2000  # in which any day and month exist
_EPOCH = date(1970, 1, 1).toordinal()
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_CLOCK = re.compile(
    r"(?<![\d:])(?P<hour>\d{1,2}): ?(?P<minute>\d{1,2})"
    r"(?:: ?(?P<second>\d{1,2})(?:[.,:](?P<fraction> ?\d+))?)?"
    r"\s*(?:(?P<half>[ap])\.? ?m\b\.?)?"
    r"\s*(?P<zone>(?:Z|UTC|GMT)?\s*[-+]\d\d?(?::?\d\d)?(?!\d)|Z|UTC|GMT)?",
    re.IGNORECASE,
)
_COMPACT = re.compile(r"(\d{8}|\d{4}-\d\d-\d\d)[T_ -]?(\d\d)([-.]?)(\d\d)\3(\d\d)(?=[.,Z+-]|$)")
_SECONDS = re.compile(r":(?<!\d{4}:)\d\d:([0-5]\d(?:[.,]\d+)?)(?![\d.,:])")  # not 2024:12:31
_MINUTES_ONLY = re.compile(r"\d\d:\d\d[.,]\d+")


class WrongOrderError(Exception):
    """A date that exists only with its day and month the other way round."""


class Start(NamedTuple):
    """When a log's time 0 was."""

    seconds: float
    # unix: since 1970. local: the same, on a clock of unknown zone. year: the same, in a year that
    # stands in for the unknown one. day: since a local midnight.
    clock: Literal["unix", "local", "year", "day"]

    def unix_s(self, zone: tzinfo | None, near_unix_s: float | None = None) -> float | None:
        """An unknown day or year is the one that brings it nearest to `near_unix_s`."""
        if self.clock == "unix":
            return self.seconds
        local = datetime.fromtimestamp(self.seconds, UTC).replace(tzinfo=zone)
        if self.clock == "local":
            return local.timestamp()
        if near_unix_s is None:
            return None
        if self.clock == "year":
            year = datetime.fromtimestamp(near_unix_s, zone).year
            years = (one for one in range(year - 4, year + 2) if _days(one, local.month, local.day))
            times = (local.replace(year=one).timestamp() for one in years)
            return min(times, key=lambda one: abs(one - near_unix_s), default=None)
        midnight = datetime.fromtimestamp(near_unix_s, zone).replace(
            hour=0, minute=0, second=0, microsecond=0
        )
        ahead_s = midnight.timestamp() + self.seconds - near_unix_s
        return near_unix_s + (ahead_s + DAY_S / 2) % DAY_S - DAY_S / 2


def time_zone(name: str | None) -> tzinfo | None:
    """None is this machine's own."""
    if name is None:
        return None
    from zoneinfo import ZoneInfo

    try:
        if name[:1] in "+-" or name.upper() in ("Z", "UTC"):
            return datetime.strptime(name if name[:1] in "+-" else "Z", "%z").tzinfo
        return ZoneInfo(name)
    except (ValueError, KeyError, OSError):
        raise WattlineError(
            f"--timezone {name} is not known: give one such as Europe/Paris, UTC or +02:00"
        ) from None


class Stamps:
    """Reads stamps as seconds since about the first, which keeps their nanoseconds."""

    def __init__(self, order: str = "dmy") -> None:
        self.order = order
        self.start: Start | None = None
        self.either_way: dict[int, str] = {}  # dates that also exist in the other order
        self.order_is_proven = False
        self._day_of = lru_cache(4096)(self._day)
        self._minute_of = lru_cache(64)(self._parse)
        self._yearless: tuple[date, int] | None = None  # the last such date, and its day

    def seconds(self, text: str) -> float | None:
        """Most rows differ only in their seconds, so the rest is read once a minute."""
        if not (found := _SECONDS.search(text)):
            return self._parse(text.strip())
        minute = self._minute_of(f"{text[: found.start(1)]}00{text[found.end() :]}")
        return None if minute is None else minute + float(found[1].replace(",", "."))

    def _parse(self, text: str) -> float | None:
        clock = _CLOCK.search(text) or _CLOCK.search(text := _COMPACT.sub(r"\1 \2:\4:\5", text))
        if _MINUTES_ONLY.fullmatch(text):  # how a spreadsheet shortens a stamp with a fraction
            return None
        hour, minute, second, fraction, half, zone = clock.groups() if clock else (None,) * 6
        rest = text[: clock.start()] + " " + text[clock.end() :] if clock else text
        day = self._day_of(rest, bool(clock))
        if (day is None and (rest.strip() or not clock)) or (zone and self._yearless):
            return None
        hours = int(hour or 0) % 12 + 12 * (half in "pP") if half else int(hour or 0)
        if int(minute or 0) > 59 or int(second or 0) > 60 or (day is not None and hours > 24):
            return None
        whole = (day or 0) * DAY_S + hours * 3600 + int(minute or 0) * 60 + int(second or 0)
        if zone:
            whole -= _zone_s(zone)
        if self.start is None and day is None:
            self.start = Start(whole, "day")
        elif self.start is None:
            self.start = Start(whole, "year" if self._yearless else "unix" if zone else "local")
        elif (day is None) != (self.start.clock == "day"):
            return None
        # After a space, the digits are a count of milliseconds: `14. 96` is 14.096.
        part = int(fraction) / 10 ** (3 if fraction[0] == " " else len(fraction)) if fraction else 0
        return float(whole - self.start.seconds + part)

    def _day(self, text: str, has_clock: bool) -> int | None:
        """Days since 1970."""
        numbers = re.findall(r"\d+", text)
        words = [word[:3].lower() for word in re.findall(r"[^\W\d_]{3,}", text)]
        months = [_MONTHS.index(word) + 1 for word in words if word in _MONTHS]
        if len(numbers) == 1 and len(numbers[0]) == 8:
            numbers = [numbers[0][:4], numbers[0][4:6], numbers[0][6:]]
        if has_clock and len(numbers) == len(months) == 1:
            return self._day_without_year(months[0], int(numbers[0][:3]))
        if (self.start and self._yearless) or len(numbers) + len(months) != 3 or len(months) > 1:
            return None
        if any(len(one) not in (1, 2, 4) for one in numbers):  # a number in groups of three
            return None
        values = list(map(int, numbers))
        if months:
            day, year = values[::-1] if len(numbers[0]) == 4 else values
            return _days(year, months[0], day)
        if len(numbers[0]) == 4:
            return _days(*values)
        first, second, year = values
        day_first, month_first = _days(year, second, first), _days(year, first, second)
        if "." in text and self.order == "dmy" and day_first is not None:
            return day_first  # no country writes month.day.year
        chosen, other = (
            (day_first, month_first) if self.order == "dmy" else (month_first, day_first)
        )
        if chosen is None and other is not None and not self.order_is_proven:
            raise WrongOrderError(text.strip())
        if chosen is not None and other is None:
            self.order_is_proven = True
        elif chosen is not None:
            self.either_way[chosen] = "" if chosen == other else text.strip()
        return chosen

    def _day_without_year(self, month: int, number: int) -> int | None:
        """As syslog writes it. A year is taken to have 29 February only if the log shows it."""
        day = _days(_LEAP_YEAR, month, number)
        if day is None or (self.start and not self._yearless):
            return None
        given = date(_LEAP_YEAR, month, number)
        if self._yearless:
            last, day = self._yearless
            is_leap = (2, 29) in ((month, number), (last.month, last.day))
            year, length = (_LEAP_YEAR, 366) if is_leap else (_LEAP_YEAR + 1, 365)
            apart = (given.replace(year) - last.replace(year)).days
            day += (apart + length // 2) % length - length // 2
        self._yearless = given, day
        return day


def is_stamp(text: str) -> bool:
    try:
        return (
            bool(re.search(r"\d[-:/.\sT_]|^20\d{12}$", text)) and Stamps().seconds(text) is not None
        )
    except WrongOrderError:
        return True


def _days(year: int, month: int, day: int) -> int | None:
    year += 0 if year >= 100 else 2000 if year < 70 else 1900
    try:
        return date(year, month, day).toordinal() - _EPOCH if 1969 < year < 2250 else None
    except (ValueError, OverflowError):
        return None


def _zone_s(zone: str) -> int:
    offset = re.search(r"([-+])(\d\d?):?(\d\d)?$", zone)
    if not offset:
        return 0
    return int(offset[1] + "1") * (int(offset[2]) * 3600 + int(offset[3] or 0) * 60)
