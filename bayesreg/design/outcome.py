"""What a binary, count or ordered model asks of a design beyond its formula."""

from dataclasses import dataclass

import numpy as np

from bayesreg.design.data.sources import Source
from bayesreg.design.formula.factors import Factor, placeholder


@dataclass(frozen=True)
class Outcome:
    """The kind of response, and the offsets of its index, each a column's name or its values."""

    labelled: bool = False  # the response may be labels
    cut_points: bool = False  # they take the intercept's place
    offset: object = None
    exposure: object = None  # its logarithm is an offset

    @property
    def _given(self) -> dict[str, object]:
        columns = {"offset": self.offset, "exposure": self.exposure}
        return {argument: column for argument, column in columns.items() if column is not None}

    def with_columns(self, source: Source) -> Source:
        """The source with the offsets' columns."""
        for argument, column in self._given.items():
            source = source.with_column(f"({argument})", column, argument)
        return source

    def offsets(self, source: Source) -> dict[str, Factor]:
        """The factor of each argument. It reads the data's own column, if that was named."""
        factors = {}
        for argument in self._given:
            column = source.aliases.get(f"({argument})", f"({argument})")
            name = source.aliases.get(f"({argument})", argument)
            factors[argument] = Factor(column, (column,), numeric=True)
            if argument == "exposure":
                code, scope = f"log({placeholder(0)})", {"log": np.log}
                factors[argument] = Factor(f"log({name})", (column,), code, dict(scope), True)
        return factors
