"""Numbers the periods of a time variable, by the regular step that its values show."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesreg._util.arrays import Indices, Mask
from bayesreg.exceptions import DataError

Scale: TypeAlias = Callable[[pd.Index], NDArray[Any]]  # times as months, days or the like

_ROUNDING = 0.1  # of a step: 1990.08 and 1990.17 are months
_ONE_DAY = np.timedelta64(1, "D")
_LONGEST_HOLIDAY = 4  # trading days; a whole week without data is a break in the series
_USUAL = 1 / 3  # the least share of neighbouring times that are one step apart
#: In a code such as 199912, the base of the last digits and the largest that they can be.
_CODES = {10: 4, 100: 53, 1000: 366, 10_000: 1231}


@dataclass(frozen=True)
class Steps:
    """Periods of equal length on some scale."""

    name: str
    kind: str
    scale: Scale
    origin: float
    step: float  # both are integers on a scale of integers

    @classmethod
    def of(cls, name: str, times: pd.Index, scale: Scale) -> Self | None:
        """The steps of sorted, distinct times, or None if they are irregular on this scale."""
        values = scale(times)
        steps = np.diff(values)
        if not len(steps):
            return cls(name, _kind(times), scale, values[0], 1)
        if (step := steps.min()) <= 0:
            return None
        if values.dtype.kind == "f":
            counts = np.rint(steps / steps[steps < 1.5 * step].mean())
            step = (values[-1] - values[0]) / counts.sum()
        found = cls(name, _kind(times), scale, values[0], step)
        periods, between = found._place(times)
        # The step must be usual, or one stray year would make five-year waves annual.
        return None if between.any() or np.mean(np.diff(periods) == 1) < _USUAL else found

    def _place(self, times: pd.Index) -> tuple[Indices, Mask]:
        distance = self.scale(times) - self.origin
        periods = np.rint(distance / self.step).astype(np.intp)
        slack = _ROUNDING * self.step if isinstance(self.step, float) else 0
        return periods, np.abs(distance - periods * self.step) > slack

    def number(self, times: pd.Index) -> Indices:
        """The period of each time."""
        times = _like(self.kind, times, self.name)
        periods, between = self._place(times)
        _refuse_between(self.name, times, between)
        return periods


@dataclass(frozen=True)
class TradingDays:
    """Days that follow each other across weekends and holidays."""

    name: str
    week: tuple[bool, ...]  # the days that are open, from Monday
    days: NDArray[np.datetime64]  # those in the data, sorted
    kind = "dates"

    def including(self, times: pd.Index) -> Self:
        """The calendar with any later days among these."""
        days = _days(_like(self.kind, times, self.name)).astype("M8[D]")
        return replace(self, days=np.union1d(self.days, days[days > self.days[-1]]))

    def _closed(self, days: NDArray[np.datetime64]) -> Indices:
        """How many working days lie between each of some sorted days and the next."""
        return np.asarray(np.busday_count(days[:-1] + _ONE_DAY, days[1:], self.week))

    def _holidays(self, days: NDArray[np.datetime64]) -> int:
        closed = self._closed(days)
        return int(closed[closed <= _LONGEST_HOLIDAY].sum())

    @property
    def plausible(self) -> bool:
        """Whether the days without data are few enough to be holidays."""
        return self._holidays(self.days) <= 2 + len(self.days) / 8

    def number(self, times: pd.Index) -> Indices:
        """The period of each time. Only a long run of later days shows which are holidays."""
        times = _like(self.kind, times, self.name)
        days, known = _days(times).astype("M8[D]"), self.including(times).days
        later = known[len(self.days) - 1 :]
        if 5 * self._holidays(later) >= len(later) - 1:
            known = self.days
        closed = self._closed(known)
        periods = np.append(0, np.cumsum(1 + closed * (closed > _LONGEST_HOLIDAY)))
        at = np.maximum(np.searchsorted(known, days, "right") - 1, 0)
        placed = periods[at] + np.busday_count(known[at] + _ONE_DAY, days + _ONE_DAY, self.week)
        early = days < known[0]
        placed[early] = -np.busday_count(days[early], known[0], self.week)
        shut = ~np.is_busday(days, self.week) | (placed >= np.append(periods[1:], np.inf)[at])
        _refuse_between(self.name, times, shut & (days != known[at]))
        return np.asarray(placed)


@dataclass(frozen=True)
class Categories:
    """The categories of an ordered Categorical, each a period."""

    name: str
    categories: pd.Index
    kind = "categories"

    def number(self, times: pd.Index) -> Indices:
        """The period of each time."""
        periods = self.categories.get_indexer(times)
        if (periods < 0).any():
            raise DataError(
                f"{self.name} has the value {times[periods < 0][0]}, which is not among its "
                "categories. Fit with every period among the categories, future ones included."
            )
        return periods


Calendar: TypeAlias = Steps | TradingDays | Categories


def calendar_of(times: pd.Index, name: str) -> Calendar:
    """Find the periods of a time variable from its distinct values.

    Examples
    --------
    >>> waves = pd.Index([1990, 2005, 1995])
    >>> calendar_of(waves, "year").number(waves).tolist()
    [0, 3, 1]
    """
    if isinstance(times, pd.CategoricalIndex) and getattr(times, "ordered", False):
        with suppress(DataError):  # so that a skipped year counts
            if times.categories.is_monotonic_increasing:
                return calendar_of(times.categories, name)
        return Categories(name, times.categories)
    times = _plain(times, name).unique().sort_values()
    found: Calendar | None
    if isinstance(times, pd.DatetimeIndex):
        found = _of_dates(times, name)
    elif isinstance(times, pd.TimedeltaIndex):
        found = Steps.of(name, times, _instants)
    else:
        _refuse_codes(_numbers(times), name)
        found = Steps.of(name, times, _numbers)
    if found is None:
        raise DataError(
            f"The values of {name} ({', '.join(map(show, times[:4]))}, ...) have no regular step, "
            "so its periods are unknown. Round them to their periods, as with "
            '.dt.to_period("M"). To count each distinct value as the next period, pass as time= '
            'a column that holds their .rank(method="dense").'
        )
    return found


def _of_dates(times: pd.DatetimeIndex, name: str) -> Calendar | None:
    local = times.tz_localize(None)
    hours = (local - local.normalize()) / pd.Timedelta(hours=1)
    if np.ptp(hours) > 3 or (np.diff(_days(times)) == 0).any():
        return Steps.of(name, times, _instants) or Steps.of(name, times, _local_instants)
    same_day = min(np.ptp(local.day), np.ptp(local.days_in_month - local.day)) < 7
    if same_day and (np.diff(_days(times)) > 21).all():
        return Steps.of(name, times, _months)
    days = _days(times)
    counts = np.bincount(local.day_of_week, minlength=7)
    week = counts > counts.max() / 5
    if days[-1] - days[0] < 28:  # too short to show any weekend but the usual one
        week = np.arange(7) < (7 if counts[5:].any() or (np.diff(days) == 1).all() else 5)
    if week.sum() in (5, 6) and np.mean(np.diff(days) == 1) >= 1 / 2:
        trading = TradingDays(name, tuple(week.tolist()), days.astype("M8[D]"))
        return trading if trading.plausible else None
    found = Steps.of(name, times, _days)
    if found is None and counts.max() > 0.75 * len(days):  # a holiday moves a week's date
        return Steps.of(name, times, partial(_weeks, int(counts.argmax())))
    return found


def _numbers(times: pd.Index) -> NDArray[Any]:
    if times.dtype.kind in "iu":
        return times.to_numpy(dtype=np.int64)
    values = times.to_numpy(dtype=float)
    return values.astype(np.int64) if (values == np.rint(values)).all() else values


def _months(times: Any) -> Indices:
    return np.asarray(12 * times.year + times.month, dtype=np.intp)


def _days(times: Any) -> Indices:
    return np.asarray(times.tz_localize(None), dtype="M8[D]").astype(np.intp)


def _weeks(weekday: int, times: pd.Index) -> Indices:
    return (_days(times) + 6 - weekday) // 7  # day 0 was a Thursday


def _instants(times: Any) -> Indices:
    return np.asarray(times.as_unit("us").asi8)


def _local_instants(times: Any) -> Indices:
    return _instants(times.tz_localize(None))


def _plain(times: pd.Index, name: str) -> pd.Index:
    """Return times as numbers, dates or durations."""
    if isinstance(times, pd.CategoricalIndex):
        times = times.astype(times.categories.dtype)
    if isinstance(times, pd.PeriodIndex):
        return times.to_timestamp()
    if times.inferred_type in ("date", "datetime", "datetime64"):
        return pd.DatetimeIndex(times)
    if times.inferred_type in ("timedelta", "timedelta64"):
        return pd.TimedeltaIndex(times)
    if times.dtype.kind not in "fiub" or not np.isfinite(times).all():
        raise DataError(
            f"{name} holds values such as {str(times[-1])!r}, "
            "but a time must be a finite number or a date. Convert it with pd.to_datetime, "
            'pd.PeriodIndex(values, freq="Q") or pd.Categorical(values, periods, ordered=True).'
        )
    return times.astype(int) if times.dtype.kind == "b" else times


def _kind(times: pd.Index) -> str:
    return {"M": "dates", "m": "durations"}.get(times.dtype.kind, "numbers")


def _like(kind: str, times: pd.Index, name: str) -> pd.Index:
    times = _plain(times, name)
    if _kind(times) != kind:
        raise DataError(f"{name} holds {_kind(times)} here, but {kind} in the fit. Convert it.")
    return times


def _refuse_codes(values: NDArray[Any], name: str) -> None:
    """Refuse a year with its month or quarter appended, which jumps at each new year."""
    for decimals in range(3):
        digits = np.rint(values * 10.0**decimals)
        if np.abs(digits - values * 10.0**decimals).max() < 0.02:
            break
    else:
        return
    for base, largest in _CODES.items():
        year, within = np.divmod(digits, base)
        turns, steps = np.diff(year) > 0, np.diff(digits)
        if turns.all() or not turns.any() or within.max() > largest:
            continue
        years_or_counts = values[0] < 100 or 1000 < values[0] < values[-1] < 3000
        if not decimals and (within.min() == 0 or (base != 100 and years_or_counts)):
            continue
        if steps[turns].min() > steps[~turns].min():
            at = int(turns.argmax())
            raise DataError(
                f"{name} jumps from {values[at]} to {values[at + 1]}, like a code for a year and "
                "its month or quarter. Pass dates as time=, or a count of periods such as "
                "12 * year + month or 4 * year + quarter. If these are counts with a gap, "
                "subtract the first from them all."
            )


def _refuse_between(name: str, times: pd.Index, between: Mask) -> None:
    if between.any():
        raise DataError(
            f"{name} has the value {show(times[between][0])}, which falls between the periods of "
            "the fitted data. Give times on the same steps."
        )


def show(time: object) -> str:
    """Spell a time for a message."""
    return str(time).removesuffix(" 00:00:00")
