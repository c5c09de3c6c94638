"""A source that has been read once, and the check that a later pass sees the same rows."""

from dataclasses import dataclass

from bayesreg.design.checksum import Checksum
from bayesreg.design.sources import Source
from bayesreg.exceptions import DataError


@dataclass(frozen=True)
class Part:
    """A source that has been read, and how to recognise its rows."""

    source: Source
    sizes: tuple[int, ...]
    checksum: Checksum

    def verify(self, checksum: Checksum) -> None:
        """Refuse a later pass that saw other rows."""
        if self.checksum.matches(checksum):
            return
        if not self.source.streamed:
            raise DataError(
                "The data have been edited since the fit, and this needs them. Fit again."
            )
        raise DataError(
            f"The source yielded different rows on a later pass ({checksum.rows:,} rows, after "
            f"{self.checksum.rows:,} at first). It must start afresh and give the same rows in the "
            "same order each time: seed any sampling, sort a query, persist a shuffled Dask frame."
        )
