"""Links public names to the reference, so that pages and docstrings need no link markup."""

from __future__ import annotations

import re

from docutils import nodes
from sphinx.addnodes import pending_xref
from sphinx.application import Sphinx
from sphinx.environment import BuildEnvironment
from sphinx.util.nodes import make_refnode


def _mark_names(app: Sphinx, doctree: nodes.document) -> None:
    """In a guide, `ca.Resize` and `ca.Resize(224)` become links."""
    for code in list(doctree.findall(nodes.literal)):
        name = re.fullmatch(r"(ca\.[\w.]+)(\(.*\))?", code.astext())
        if name and not isinstance(code.parent, pending_xref | nodes.reference):
            link = pending_xref("", refdomain="py", reftype="obj", reftarget=name[1])
            link["refdoc"] = app.env.docname
            code.parent.replace(code, link)
            link += code


def _resolve(
    app: Sphinx, env: BuildEnvironment, link: pending_xref, text: nodes.Element
) -> nodes.reference | None:
    """Find `ca.Resize`, or a class by its bare name, from any page."""
    if link.get("refdomain") != "py":
        return None
    objects, target = env.domains.python_domain.objects, link["reftarget"]
    names = [f"clipaug.{target.removeprefix('ca.')}"]
    if target[:1].isupper():
        names += [name for name in objects if name.endswith(f".{target}")]
    for name in names:
        if found := objects.get(name):
            return make_refnode(app.builder, link["refdoc"], found.docname, found.node_id, text)
    return None


def setup(app: Sphinx) -> None:
    app.connect("doctree-read", _mark_names)
    app.connect("missing-reference", _resolve)
