"""Sphinx's settings. `make docs` builds the README, the manual, the notebooks and the API."""

import inspect

import bayesreg

project, release = "bayesreg", bayesreg.__version__
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx.ext.viewcode"]

# The sources are the repository's own files, so that their links also work outside the site.
root_doc = "docs/index"
include_patterns = ["README.md", "CHANGELOG.md", "docs/*.md", "notebooks/**"]
exclude_patterns = ["**/.ipynb_checkpoints"]
html_extra_path = ["index.html"]
html_theme, html_title, html_show_copyright = "furo", "bayesreg", False

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
nb_execution_mode = "off"  # the tests run the notebooks
default_role = "code"
napoleon_use_param = napoleon_use_rtype = False
suppress_warnings = ["ref.python"]  # a type such as "prior" is a word, and no link
autodoc_typehints, autodoc_member_order = "none", "bysource"
# Members that come from these bases are listed once, or are not ours.
_BASES = "PosteriorResults,BayesRegressionResults,BaseException,float"
autodoc_default_options = {"members": True, "inherited-members": _BASES, "show-inheritance": True}


def _skip(app, what, name, member, skip, options):
    """Leave out how priors, error models and model classes talk to the rest of the package."""
    owner = getattr(getattr(member, "fget", getattr(member, "func", member)), "__module__", "")
    if str(owner).startswith(("bayesreg.priors", "bayesreg.likelihoods")):
        return not (inspect.isclass(member) or name.startswith("from_"))
    return skip or name in {"default", "extended", "fit_terms", "from_design", "problem", "solve"}


def setup(app):
    app.connect("autodoc-skip-member", _skip)
