"""Running a template: each row's gate is estimated in each sample, from that sample's parent population."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from cytokit._core.errors import InputError
from cytokit._core.log import logger, progress
from cytokit._core.parallel import map_threads
from cytokit.methods.blocks.degate import FEWEST_CELLS, Cut
from cytokit.methods.blocks.sampling import subsample
from cytokit.methods.gates import Axis, Gate, Not, Rectangle
from cytokit.methods.gates.logic import from_left
from cytokit.methods.gates.shapes import Path
from cytokit.methods.templates.cells import GatedSample, Placement
from cytokit.methods.templates.cuts import standard_units
from cytokit.methods.templates.mixtures import Cells, Prior, estimate_prior, n_components
from cytokit.methods.templates.placers import CUTS, SHAPES
from cytokit.methods.templates.quadrants import Quadrants
from cytokit.methods.templates.steps import PRIOR, STANDARDIZE, UNCUT, Step

#: The rule of a gate that a sample had too few cells to place.
BORROWED = "borrowed from other samples"
_OPPOSITE = {"+": "-", "-": "+"}
_OPEN = {"min": -np.inf, "max": np.inf}

#: What a step found in one sample: a cut for each of its axes, a region, or four.
Found = dict[Axis, Cut] | Gate | Quadrants


def place_gates(
    steps: Sequence[Step],
    axes: Mapping[str, Axis],
    samples: Mapping[str, GatedSample],
    groups: Callable[[Step], list[list[str]]],
) -> list[Placement]:
    """Add the steps' gates to every sample, and say how each was placed. ``groups`` follows ``groupBy``."""
    history: dict[Path, dict[str, Found]] = {}
    placements = []
    for step in progress(steps, "Placing gates", unit="gate"):
        own = [axes[dim] for dim in step.dims]
        borrowers: set[str] = set()
        try:
            if step.operands:
                found = {
                    sample: _derive(step, own, [history[p][sample] for p in step.references])
                    for sample in samples
                }
            else:
                found, borrowers = _estimate_all(step, own, samples, groups(step))
            for name, pattern in step.names.items():
                history[path := (*step.parent, name)] = found
                # With positive=FALSE, the gate itself is what lies below the cut.
                signs = pattern if step.options.get("positive", True) else _OPPOSITE.get(pattern, pattern)
                for sample, result in found.items():
                    samples[sample].add(path, _gate(result, signs))
                    cuts = result if isinstance(result, dict) else {None: Cut(np.nan, step.method)}
                    for (axis, (threshold, rule)), sign in zip(cuts.items(), signs, strict=False):
                        if sign == UNCUT:
                            continue
                        marker = ", ".join(str(each.channel) for each in ([axis] if axis else own))
                        rule = BORROWED if sample in borrowers else rule
                        placements.append(Placement(sample, "/".join(path), marker, threshold, rule))
        except InputError as error:
            raise InputError(f"{step.where}: {error}") from None
        except (TypeError, ValueError, IndexError) as error:
            raise InputError(
                f"{step.where}: {step.method} cannot use {step.options} here: {error}"
            ) from error
    return placements


def _estimate_all(
    step: Step, axes: list[Axis], samples: Mapping[str, GatedSample], groups: list[list[str]]
) -> tuple[dict[str, Found], set[str]]:
    """Place a gate in each sample or pool. One with too few cells gets the median cut, or first region."""
    found: dict[str, Found | None] = {}
    for group in groups:
        cells = {sample: samples[sample].cells(step.parent, axes) for sample in group}
        if step.preprocessing == STANDARDIZE:
            found |= _standardized(step, axes, cells)
            continue
        priors = _priors(step, list(cells.values())) if step.preprocessing == PRIOR else []
        pools = [group] if step.collapse else [[sample] for sample in group]
        pooled = [[cells[sample] for sample in pool] for pool in pools]
        results = map_threads(partial(_estimate, step, axes, priors), pooled)
        found |= {sample: result for pool, result in zip(pools, results, strict=True) for sample in pool}
    placed: list[Any] = [result for result in found.values() if result is not None]
    if not placed:
        raise InputError(f"No sample has the {FEWEST_CELLS} cells, within min and max, that this gate needs.")
    usual = placed[0]
    if isinstance(usual, dict):
        usual = {
            axis: Cut(float(np.median([cuts[axis].threshold for cuts in placed])), BORROWED) for axis in usual
        }
    return {sample: found[sample] or usual for sample in samples}, {s for s in samples if found[s] is None}


def _priors(step: Step, samples: list[Cells]) -> list[Prior | None]:
    """Give the prior of a region, or that of each cut."""
    k, priors = n_components(**step.options), []
    for columns in [[0, 1]] if step.is_shape else [[at] for at in range(len(step.dims))]:
        within = [
            _within(values, step.options["prior_limits"])[:, columns].all(axis=1) for values, _ in samples
        ]
        own = [
            (values[rows][:, columns], weights[rows])
            for (values, weights), rows in zip(samples, within, strict=True)
            if weights[rows].sum() >= FEWEST_CELLS and rows.sum() > k
        ]
        priors.append(estimate_prior(own, k) if own else None)
        if own and not priors[-1]:
            logger.warning(
                "%s: the samples have under %d peaks in all, so the fit has no prior.", step.where, k
            )
    return priors


def _standardized(step: Step, axes: list[Axis], cells: Mapping[str, Cells]) -> dict[str, Found | None]:
    """Place cuts on values that are centred and scaled in each sample; together, given a ``groupBy``."""
    units = {
        sample: np.transpose([standard_units(column, weights) for column in values.T])
        for sample, (values, weights) in cells.items()
        if weights.sum() >= FEWEST_CELLS
    }
    found: dict[str, Found | None] = dict.fromkeys(cells)
    for pool in (
        [list(units)] if units and (step.group_by or step.collapse) else [[sample] for sample in units]
    ):
        scaled = [
            ((cells[sample][0] - units[sample][0]) / units[sample][1], cells[sample][1]) for sample in pool
        ]
        if isinstance(cuts := _estimate(step, axes, [], scaled), dict):
            for sample in pool:
                found[sample] = {
                    axis: Cut(float(mode + spread * threshold), rule)
                    for (axis, (threshold, rule)), (mode, spread) in zip(
                        cuts.items(), units[sample].T, strict=True
                    )
                }
    return found


def _limits(options: Mapping[str, Any], n_axes: int) -> list[np.ndarray]:
    return [np.broadcast_to(np.array(options.get(name, far), float), n_axes) for name, far in _OPEN.items()]


def _within(values: np.ndarray, options: Mapping[str, Any]) -> np.ndarray:
    low, high = _limits(options, values.shape[1])
    return ~((values < low) | (values > high))


def _estimate(step: Step, axes: list[Axis], priors: list[Prior | None], pool: list[Cells]) -> Found | None:
    options = {name: value for name, value in step.options.items() if name not in (*_OPEN, "prior_limits")}
    if step.method == "boundary":
        return Rectangle(list(zip(axes, zip(*_limits(step.options, len(axes)), strict=True), strict=True)))
    values, weights = map(np.concatenate, zip(*pool, strict=True))
    fewest = max(FEWEST_CELLS, options.pop("opencyto_minevents", 0) + 1)
    for name in "subsample", "subsample_pct":
        if (size := options.pop(name, 1)) <= 0:
            raise InputError(f"{name} must be above 0, not {size}.")
        size = max(int(size if size > 1 else size * len(values)), fewest)
        rows, weights = subsample(weights, size, np.random.default_rng(0))
        values = values[rows]
    within = _within(values, step.options)
    if step.is_shape:
        rows = within.all(axis=1)
        enough = weights[rows].sum() >= fewest
        return SHAPES[step.method](axes, values[rows], weights[rows], *priors, **options) if enough else None
    cuts = {}
    for at, (axis, rows) in enumerate(zip(axes, within.T, strict=True)):
        if weights[rows].sum() < fewest:
            return None
        own = options
        if step.method == "flowdensity":  # it takes a value for each axis
            own = {name: value[at] if isinstance(value, tuple) else value for name, value in options.items()}
        cuts[axis] = CUTS[step.method](values[rows, at], weights[rows], *priors[at : at + 1], **own)
    return cuts if np.isfinite([cut.threshold for cut in cuts.values()]).all() else None


def _derive(step: Step, axes: list[Axis], referenced: list[Found]) -> Found:
    """Make a ``boolGate`` or a ``refGate`` from what earlier steps found."""
    if step.method == "boolgate":
        terms = zip(step.operands, step.references, strict=True)
        return from_left([Not(p) if name.startswith("!") else p for name, p in terms], step.options["signs"])
    if step.is_shape:
        if len(referenced) != 1 or not isinstance(referenced[0], Gate):
            raise InputError(
                "With one sign for two dims, a refGate must name one region, such as a flowClust gate."
            )
        return referenced[0]
    cuts = {axis: cut for found in referenced if isinstance(found, dict) for axis, cut in found.items()}
    if lacking := [axis.channel for axis in axes if axis not in cuts]:
        raise InputError(f"None of the gates that this refGate names cuts {lacking[0]!r}.")
    return {axis: Cut(cuts[axis].threshold, "refGate") for axis in axes}


def _gate(found: Found, signs: str) -> Gate:
    if isinstance(found, Gate):
        return found if signs == "+" else Not(found)
    if isinstance(found, Quadrants):
        return found.parts[signs]
    sides = zip(found.items(), signs, strict=True)
    return Rectangle(
        [
            (axis, (cut, None) if sign == "+" else (None, cut))
            for (axis, (cut, _)), sign in sides
            if sign != UNCUT
        ]
    )
