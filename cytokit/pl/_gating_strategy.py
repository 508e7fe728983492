"""A whole gating strategy in one figure."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from anndata import AnnData
from matplotlib.figure import Figure

from cytokit._core import adapter
from cytokit._core.adapter import Mask
from cytokit._core.errors import InputError, missing
from cytokit.get._planes import GatedStudy, Subject
from cytokit.methods.gates.logic import Name, shapes
from cytokit.methods.gates.shapes import Path
from cytokit.pl import _panels, _style
from cytokit.pl._biaxial import draw_density, draw_labels, heading
from cytokit.pl._outlines import draw_outlines
from cytokit.pl._panels import Panels


class _Step(NamedTuple):
    parent: Path
    subjects: list[Subject]  # none for populations that have no outline
    paths: list[Path]


def gating_strategy(
    adata: AnnData,
    *,
    sample: str | None = None,
    population: Name | None = None,
    mask_obs: Mask = None,
    key: str = "gate",
    ncols: int = 4,
    ax: Panels = None,
) -> Figure:
    """Show every gate on the cells that it was cut from, in the order of the tree.

    Gates with the same parent and channels share a panel. Boolean populations are listed in one of their own.

    Parameters
    ----------
    adata
        Cells after ``ck.tl.gate``. ``ck.get.gate_counts`` gives the numbers.
    sample, mask_obs, key
        As in `biaxial`.
    population
        Show only the gates that lead to this population.
    ncols
        The panels in a row.
    ax
        Where to draw: one axes for each panel.

    Returns
    -------
    The figure.
    """
    study = GatedStudy(adata, key, sample, mask_obs)
    study.require_gates()
    figure = _draw(study, _steps(study, study.find(population), sample), ncols, ax)
    if sample is not None and ax is None:
        figure.suptitle(_style.literal(sample))
    return figure


def backgate(
    adata: AnnData,
    population: Name,
    groupby: str | None = None,
    *,
    pairs: Sequence[tuple[str, str]] | None = None,
    sample: str | None = None,
    mask_obs: Mask = None,
    key: str = "gate",
    ncols: int = 4,
    ax: Panels = None,
) -> Figure:
    """Show where the cells of one label lie at each step of the gating strategy.

    For a label of ``groupby``, each percentage is the share of its cells in that panel that the gate takes.
    ``ck.get.biaxial`` gives a panel's numbers, with the label's cells as ``mask_obs``.

    Parameters
    ----------
    adata
        Cells after ``ck.tl.gate``; or any cells or supercells, with ``pairs``.
    population
        A gated population, which is shown on the gates that lead to it; or a label of ``groupby``.
    groupby
        An ``obs`` column, such as ``"cluster"``. Its label is followed through every panel that it reaches.
    pairs
        Pairs of markers on which to show the label among all cells, instead of the strategy.
    sample, mask_obs, key, ncols, ax
        As in `gating_strategy`.

    Returns
    -------
    The figure.
    """
    study = GatedStudy(adata, key, sample, mask_obs)
    if groupby is None:
        cells = study.cells(goal := study.find(population))
    else:
        labels, goal = adapter.categorical(adata, groupby), ()
        if str(population) not in labels.categories:
            raise missing(f"{groupby} label", population, labels.categories)
        cells = study.chosen & np.asarray(labels == str(population))
    if pairs is None:
        study.require_gates()
        panels = [panel for panel in _steps(study, goal, sample) if (study.cells(panel.parent) & cells).any()]
    else:
        panels = [_Step((), list(map(study.subject, pair)), study.children(())) for pair in pairs]
    if not cells.any() or not panels:
        raise InputError(
            f"There is nothing to show of {population!r}: it has no cells here, or pairs= is empty."
        )
    figure = _draw(study, panels, ncols, ax, cells, among=True if groupby is None else cells)
    name = study.tree.labels[goal] if goal else f"{groupby} {population}"
    if ax is None:
        figure.suptitle(_style.literal(f"{name}, n = {study.size(cells):,.0f}"), color=_style.ACCENT)
    return figure


def _steps(study: GatedStudy, goal: Path, sample: str | None) -> list[_Step]:
    panels: dict[object, _Step] = {}
    for path, gate in study.tree.gates_of(None if sample is None else str(sample)).items():
        if not goal or path == goal[: len(path)]:
            for axes in [shape.axes for shape in shapes(gate) if len(shape.axes) <= 2] or [()]:
                view = path[:-1], frozenset(axis.source for axis in axes)
                panel = panels.setdefault(view, _Step(path[:-1], list(map(study.subject, axes)), []))
                if path not in panel.paths:
                    panel.paths.append(path)
    return list(panels.values())


def _draw(
    study: GatedStudy,
    panels: list[_Step],
    ncols: int,
    given: Panels,
    marked: np.ndarray | None = None,
    among: np.ndarray | bool = True,
) -> Figure:
    axes = _panels.grid(given, len(panels), "panel", ncols=ncols, width=2.9, height=2.9)
    for ax, (parent, subjects, paths) in zip(axes, panels, strict=True):
        _style.title(ax, heading(study, parent), 9)
        if not subjects:
            lines = "\n".join(f"{path[-1]}: {study.percent(path, among):.3g}%" for path in paths)
            ax.text(0.5, 0.95, _style.literal(lines), ha="center", va="top", fontsize=8, linespacing=1.6)
            ax.set_axis_off()
            continue
        plane = study.plane(subjects, study.cells(parent), paths)
        if marked is None:
            draw_density(ax, plane)
        else:
            draw_labels(ax, plane, marked.view(np.int8) - 1, [_style.ACCENT])
        draw_outlines(ax, study, plane, paths, among)
    return _panels.figure_of(axes[0])
