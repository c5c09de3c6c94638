"""Build the API reference in site/, with each class's inherited members shown as its own."""

import warnings
from pathlib import Path

import pdoc
import pdoc.doc
import pdoc.render

INTERNAL = {"accepts", "bind", "choose_g", "constant", "default", "extended", "fit_terms"}
INTERNAL |= {"from_design", "questions"}


def members(documented):
    """pdoc lists only what a class defines itself, and ours are assembled from small bases."""
    ours = (m for m in documented.members.values() if m.taken_from[0].startswith("bayesreg"))
    return [member for member in ours if member.name not in INTERNAL]


if __name__ == "__main__":
    # Series[float] is valid only for type checkers, and pdoc shows it as written.
    warnings.filterwarnings("ignore", "Error parsing type annotation")
    pdoc.doc.Class.own_members = property(members)
    pdoc.render.configure(docformat="numpy")
    pdoc.pdoc("bayesreg", output_directory=Path("site"))
