"""Sphinx's settings. `make docs` builds the site."""

import sys
from pathlib import Path

import clipaug

sys.path.insert(0, str(Path(__file__).parent / "extensions"))

project = html_title = "clipaug"
release = clipaug.__version__
extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.napoleon",
    "name_links",
    "reference",
]

myst_heading_anchors = 3
smartquotes_action = "D"  # dashes only, since "auto" in quotes is a value to type
default_role = "py:obj"
autosummary_generate = False
autodoc_typehints = "none"  # each argument's entry says in words what it takes
autodoc_preserve_defaults = True
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_show_copyright = html_show_sourcelink = html_copy_source = False
