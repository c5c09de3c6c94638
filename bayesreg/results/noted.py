"""A table that says, when it is printed, how to read it."""

import html
import textwrap

import pandas as pd


class NotedFrame(pd.DataFrame):
    """A plain frame that prints `attrs["note"]` underneath; what is made from it does not."""

    def __repr__(self) -> str:
        return f"{super().__repr__()}\n\n{textwrap.fill(self.attrs.get('note', ''), 92)}"

    def _repr_html_(self) -> str:
        return f"{self.to_html()}<p>{html.escape(self.attrs.get('note', ''), quote=False)}</p>"
