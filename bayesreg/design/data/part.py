"""A source that has been read once, and the check that a later pass sees the same rows."""

from dataclasses import dataclass

from bayesreg.design.data.checksum import Checksum
from bayesreg.design.data.sources import Source
from bayesreg.exceptions import DataError


@dataclass
class Part:
    """A source that has been read, and how to recognise its rows."""

    source: Source
    sizes: tuple[int, ...]
    checksum: Checksum
    # Results without labels line up with the rest only if no pass, earlier or later, is shuffled.
    _shuffled: bool = False
    _order_used: bool = False

    def verify(self, checksum: Checksum, ordered: bool = False) -> None:
        """Refuse a later pass that saw other rows or, if it is `ordered`, another order."""
        shuffled = not self.checksum.matches(checksum)
        if shuffled and not (
            self.source.may_shuffle and self.checksum.matches_in_any_order(checksum)
        ):
            raise self._changed(checksum)
        shuffled, ordered = shuffled or self._shuffled, ordered or self._order_used
        if shuffled and ordered:
            raise DataError(
                "The source yields its rows in a different order on each pass, and this depends "
                "on their order. Sort the rows by a column that has no ties, or call .persist() "
                "on a Dask frame whose order is the one you mean. Then fit again."
            )
        self._shuffled, self._order_used = shuffled, ordered

    def _changed(self, checksum: Checksum) -> DataError:
        if not self.source.streamed:
            return DataError(
                "The data have been edited since the fit, and this needs them. Fit again."
            )
        return DataError(
            f"The source yielded different rows on a later pass ({checksum.rows:,} rows, after "
            f"{self.checksum.rows:,} at first). It must start afresh and give the same rows each "
            "time: seed any sampling, or call .persist() on a Dask frame."
        )
