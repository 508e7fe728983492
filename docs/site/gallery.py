"""A gallery of the figures that the notebooks have stored."""

import json
import re
from base64 import b64decode
from collections.abc import Iterator
from pathlib import Path

INTRO = """# Gallery

These figures come from the tutorials. Click one to enlarge it. [Plots](docs/plots.md) lists every plot,
including those that no tutorial draws.
"""
CARD = """
```{{figure}} gallery/{plot}.png
:alt: An example of ck.pl.{plot}
:width: 100%

`ck.pl.{plot}` · [tutorial](notebooks/{notebook})
```
"""


def pages(notebooks: Path) -> dict[str, str | bytes]:
    """Return the gallery and its pictures, by their paths: the first figure of each kind."""
    cards, pictures = {}, {}
    for notebook in sorted(notebooks.glob("*.ipynb")):
        for plot, picture in _figures(notebook):
            cards.setdefault(plot, CARD.format(plot=plot, notebook=notebook.name))
            pictures.setdefault(f"gallery/{plot}.png", picture)
    return {"gallery.md": INTRO + "".join(cards.values()), **pictures}


def _figures(notebook: Path) -> Iterator[tuple[str, bytes]]:
    for cell in json.loads(notebook.read_bytes())["cells"]:
        plots = re.findall(r"ck\.pl\.(\w+)\(", "".join(cell["source"]))
        shown = [output.get("data", {}) for output in cell.get("outputs", [])]
        pictures = [b64decode("".join(data["image/png"])) for data in shown if "image/png" in data]
        if len(plots) == len(pictures):  # otherwise there is no telling which call drew which
            yield from zip(plots, pictures, strict=True)
