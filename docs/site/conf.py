"""Sphinx's settings. build.py runs it."""

import re

from docutils import nodes
from pygments.lexers.special import TextLexer
from sphinx.addnodes import pending_xref

import cytokit

project = "cytokit"
author = "the cytokit developers"
copyright = author
release = cytokit.__version__

extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx_copybutton"]
nb_execution_mode = "off"
nb_merge_streams = True
myst_heading_anchors = 4
copybutton_exclude = ".linenos, .gp, .go"  # an example is copied without its prompts and output

default_role = "py:obj"
add_module_names = False
toc_object_entries = False
autodoc_typehints = "none"
autodoc_member_order = "bysource"
napoleon_use_param = False
napoleon_custom_sections = ["Result", ("Attributes", "params_style")]

html_theme = "furo"
html_title = f"cytokit {release}"
html_static_path = ["static"]
html_css_files = ["site.css"]
html_copy_source = False
html_use_index = False


def _keep_prose(app, what, name, member, options, lines):
    # Our "Returns" sections are sentences, in which napoleon would take each line for a type.
    lines[:] = ["Result" if line == "Returns" else line for line in lines]
    # It would do the same to whatever stands before the first colon of an attribute's description.
    if lines and what in ("attribute", "property"):
        lines[0] = lines[0].replace(": ", " – ")


def _link_names(app, doctree):
    """Link each ``ck.tl.cluster`` in running text to its page."""
    for code in list(doctree.findall(nodes.literal)):
        name = re.fullmatch(r"ck(\.[\w.]+)(\(.*\))?", code.astext())
        if name and not isinstance(code.parent, pending_xref | nodes.reference | nodes.title):
            link = pending_xref(
                "", code.deepcopy(), refdomain="py", reftype="obj", reftarget="cytokit" + name[1]
            )
            code.parent.replace(code, link)


def setup(app):
    """Add the two steps above, and show CSV examples as plain text."""
    app.connect("autodoc-process-docstring", _keep_prose, priority=100)
    app.connect("doctree-read", _link_names)
    app.add_lexer("csv", TextLexer)
