"""Which gates a user means to combine, and within which population."""

from collections.abc import Sequence

from cytokit._core.errors import InputError, listing
from cytokit.methods.gates import GateTree
from cytokit.methods.gates.logic import Name
from cytokit.methods.gates.shapes import Path


def combined(
    tree: GateTree, populations: Sequence[Name], parent: Name | None
) -> tuple[Path, list[Path], list[str]]:
    """Give the parent's path, and the populations' paths and names. Its children need only their names."""
    within = None if parent is None else tree.find(parent)
    paths = [
        child if within and (child := (*within, str(name))) in tree.gates else tree.find(name)
        for name in ([populations] if isinstance(populations, str) else populations)
    ]
    if not paths or len(set(paths)) < len(paths):
        raise InputError(f"Name each population to combine once, not {listing(populations)}.")
    names = [path[-1] for path in paths]
    if len(set(names)) < len(names):
        names = [tree.labels[path] for path in paths]
    if within is None:
        within = paths[0][:-1]
        while any(path[:-1][: len(within)] != within for path in paths):
            within = within[:-1]
    return within, paths, names
