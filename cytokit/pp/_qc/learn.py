"""Learning a study's cuts, each from the events that those before it left."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cytokit._study.cuts import GATE_NAMES, Cuts
from cytokit._vocabulary.antigens import antigens_in
from cytokit.methods.gates import GateTree
from cytokit.methods.gates.kernels import in_polygon
from cytokit.methods.gates.logic import Not, Or
from cytokit.methods.gates.shapes import Gate, Rectangle
from cytokit.methods.qc import dead, debris, doublets, ions
from cytokit.methods.qc.filters import FILTERS
from cytokit.methods.qc.landmarks import Cut, along, box, thinned
from cytokit.pp._qc.probe import Measure, Probe, as_gate

#: Live cells take up to some tens of counts of cisplatin, which on this scale stay close to zero.
_MASS_DYE_COFACTOR = 30.0
_LYMPHOID = {(name,) for name in ("CD3", "CD4", "CD8", "CD19", "CD20", "CD45R", "TCRab")}


class _Plot(NamedTuple):
    """A cut, and the two channels that it lies on."""

    x: Measure
    y: Measure
    cut: Cut
    suffix: str = ""
    #: Further plots. An event that one of them holds is kept too.
    others: tuple["_Plot", ...] = ()

    def gate(self, sample: int | None = None) -> Gate:
        """Make the gate for all samples, or that of one."""
        assert self.cut.corners is not None
        factors = 1 if sample is None or self.cut.drift is None else self.cut.drift[sample]
        own = as_gate(self.x, self.y, self.cut.corners * factors)
        return Or(own, *(other.gate(sample) for other in self.others)) if self.others else own


def _drift(cut: Cut, n_samples: int) -> np.ndarray:
    """Give each sample's factors. A single sample is the study, and has none."""
    return np.ones((n_samples, 2)) if cut.drift is None or n_samples == 1 else cut.drift


class Learner:
    """Learns the cuts of a probe's samples. Each filter has a method that yields its plots."""

    def __init__(
        self, probe: Probe, names: Sequence[str], cutoffs: Mapping[str, float], forced: Sequence[str]
    ) -> None:
        self.probe, self.channels, self.cutoffs = probe, probe.channels, cutoffs
        self.n_samples = len(probe.names)
        #: The probe's events that have passed so far.
        self.left = np.ones(len(probe.samples), bool)
        self.removed: dict[str, np.ndarray] = {}
        if len(dyes := probe.channels.viability) > 1 and "dead" not in cutoffs:
            dyes = [column for column in dyes if np.isfinite(probe[column].values).any()] or dyes[:1]
            if len(dyes) > 1:
                dyes = [max(dyes, key=lambda at: dead.separation(probe[at].values, self._noise(at)))]
        self.channels = replace(probe.channels, viability=dyes[:1])

        self._notes: dict[str, str] = {}
        self._plots: list[tuple[str, _Plot, bool]] = []
        for name in names:
            self._notes[name] = (
                "a marker has no value" if name == "missing" else "no pile at the top of forward scatter"
            )
            for plot in getattr(self, name)() if name != "missing" else ():
                self._notes[name] = plot.cut.note
                if plot.cut.corners is None:
                    continue
                left = self.left & self.passing(plot)
                is_held = (
                    name not in (*forced, *cutoffs) and left.sum() < (1 - FILTERS[name]) * self.left.sum()
                )
                self._plots.append((name, plot, is_held))
                if not is_held:
                    self.removed[name], self.left = self.left & ~left, left

    def cuts(self) -> Cuts:
        """Make the gates, with each sample's drift."""
        gates, held_back = GateTree(), GateTree()
        for name, plot, is_held in self._plots:
            label = f"{GATE_NAMES[name]} {plot.suffix}".strip()
            if is_held:
                held_back.add(label, self.gate(name, plot))
                continue
            path = gates.add(label, self.gate(name, plot), next(reversed(gates.gates), None))
            for at in np.flatnonzero((_drift(plot.cut, self.n_samples) != 1).any(axis=1)):
                gates.adjust(path, self.probe.names[at], plot.gate(int(at)))
        channels = self.channels
        used = {name: [channels.names[at] for at in channels.used_by(name)] for name in self._notes}
        return Cuts(gates, self._notes, used, held_back)

    def gate(self, name: str, plot: _Plot) -> Gate:
        """Make the study's gate. Only that of beads can have more than two axes."""
        assert plot.cut.corners is not None
        if name == "bead" and len(self.channels.beads) != 2:
            masses, counts = map(self.probe.__getitem__, self.channels.beads), plot.cut.corners[3, :1]
            return Not(Rectangle([(mass.axis, (mass.places(counts)[0], None)) for mass in masses]))
        return plot.gate()

    def passing(self, plot: _Plot) -> np.ndarray:
        """Tell which of the probe's events a cut keeps."""
        assert plot.cut.corners is not None
        factors = _drift(plot.cut, self.n_samples)[self.probe.samples]
        x, y = plot.x.values / factors[:, 0], plot.y.values / factors[:, 1]
        if len(plot.cut.corners) == 2:
            (left, bottom), (right, top) = plot.cut.corners
            inside = ~((x < left) | (x >= right) | (y < bottom) | (y >= top))
        else:
            inside = in_polygon(x, y, plot.cut.corners.clip(-1e15, 1e15)) | np.isnan(x + y)
        return np.logical_or.reduce([inside, *map(self.passing, plot.others)])

    def margin(self) -> Iterator[_Plot]:
        if not self.channels.forward:
            return
        forward, side = self.scatter()
        parts = np.split(forward.values, np.flatnonzero(np.diff(self.probe.samples)) + 1)
        limits = debris.detector_limits(parts)
        if not (pile := forward.values >= limits[self.probe.samples]).any():
            return
        reach = forward.values / limits[self.probe.samples]
        if debris.is_population(pile, reach, side.values if side is not forward else None):
            yield _Plot(forward, side, Cut("kept the large cells at the top of forward scatter"))
            return
        usual = limits[np.isfinite(limits)].max()
        # A hair below the limit, so that no rounding lets the pile in.
        corners = box(x=(-np.inf, usual * (1 - 1e-6)))
        yield _Plot(
            forward, side, Cut("at the top of forward scatter", corners, along(0, np.log(limits / usual)))
        )

    def bead(self) -> Iterator[_Plot]:
        counts, masses = self.cutoffs.get("bead", ions.BEAD_COUNTS), self.channels.beads
        cut = Cut(f"over {counts:g} counts in every bead channel", ions.not_both_above(counts, counts))
        yield _Plot(self.probe[masses[0]], self.probe[masses[:2][-1]], cut)

    def low_dna(self) -> Iterator[_Plot]:
        first, dna = self.probe[self.channels.dna[0]], self.probe[self.channels.dna[-1]]
        if (counts := self.cutoffs.get("low_dna")) is None:
            values, samples = self._fit(dna)
            yield _Plot(first, dna, ions.learn_low_dna(values, samples, self.n_samples))
            return
        # The cut-off is for the mean of the isotopes, which are in a fixed ratio.
        totals = np.nansum([first.values, dna.values], axis=1)
        limit = counts * (totals[1] / totals.mean() if totals.mean() > 0 else 1)
        yield _Plot(first, dna, Cut(f"DNA below {counts:,.3g} counts", box(y=(limit, np.inf))))

    def debris(self) -> Iterator[_Plot]:
        forward, side = self.scatter()
        if (limit := self.cutoffs.get("debris")) is not None:
            corners = box(x=(float(forward.linear(np.array(limit))), np.inf))
            yield _Plot(forward, side, Cut(f"forward scatter below {limit:,.6g}", corners))
            return
        rows = self._rows(forward, side)
        dim = np.ones(len(rows), bool)
        for column in self.channels.viability:
            dye = self.probe[column].values[rows]
            dim[np.isfinite(dye)] = dead.dim_events(dye[np.isfinite(dye)], self._noise(column))
        bright = debris.bright_events(self.probe.stains)[:, rows]
        sizes = forward.values[rows], side.values[rows] if self.channels.side else None
        names, samples = (self.channels.names[at] for at in self.channels.stains), self.probe.samples[rows]
        lymphoid = self.probe.stains[:, [antigens_in(name) in _LYMPHOID for name in names]][rows]
        yield _Plot(
            forward, side, debris.learn_debris(*sizes, bright, lymphoid, dim, samples, self.n_samples)
        )

    def doublet(self) -> Iterator[_Plot]:
        channels, cutoff = self.channels, self.cutoffs.get("doublet")
        if channels.length and channels.dna:
            length, dna = self.probe[channels.length[0]], self.probe[channels.dna[-1]]
            pushes, counts, samples = self._fit(length, dna)
            yield _Plot(length, dna, ions.learn_ion_doublets(pushes, counts, samples, self.n_samples, cutoff))
            return
        area, column = self.probe[channels.forward[0]], (channels.height or channels.width)[0]
        by_height = bool(channels.height)
        # Some exports mix up the names of height and width, so the values have the last word.
        if by_height and channels.width:
            *pulse, _ = self._fit(area, self.probe[column], self.probe[channels.width[0]])
            if doublets.are_swapped(*(thinned(values, 20_000) for values in pulse)):
                column = channels.width[0]
        self.channels = replace(channels, height=[column], width=[])
        other = self.probe[column]
        rows = self._rows(area, other)
        pulse, samples = [area.values[rows], other.values[rows]], self.probe.samples[rows]
        stains = self.probe.stains[rows]
        yield _Plot(
            area,
            other,
            doublets.learn_doublets(pulse[0], pulse[1], by_height, stains, samples, self.n_samples, cutoff),
        )

    def gaussian(self) -> Iterator[_Plot]:
        for column in self.channels.gaussian:
            name, parameter = self.channels.names[column], self.probe[column]
            values, samples = self._fit(parameter)
            is_residual, cutoff = name.lower() == "residual", self.cutoffs.get("gaussian")
            cut = ions.learn_gaussian(values, is_residual, samples, self.n_samples, cutoff)
            yield _Plot(self._beside(parameter), parameter, cut, name)

    def dead(self) -> Iterator[_Plot]:
        (column,) = self.channels.viability
        dye = self.probe[column]
        scatter = self.scatter()[::-1] if self.channels.forward else ()
        across = scatter or (self._beside(dye),)
        if (limit := self.cutoffs.get("dead")) is not None:
            top = limit if self.channels.is_mass else float(dye.linear(np.array(limit)))
            yield _Plot(across[0], dye, Cut(f"dye above {limit:,.4g}", box(y=(-np.inf, top))))
            return
        values, *sizes, samples = self._fit(dye, *scatter)
        small = dye.values[self.removed.get("debris", False) & np.isfinite(dye.values)]
        stains, noise = self.probe.stains[self._rows(dye, *scatter)], self._noise(column)
        cut, best, further = dead.learn_dead(values, noise, sizes, stains, small, samples, self.n_samples)
        markers, others = [self.channels.stains[at] for at in further], []
        for marker, own in zip(markers, further.values(), strict=True):
            corners = own.corners * np.array([self.probe.cofactors[marker], 1])
            others.append(_Plot(self.probe[marker], dye, replace(own, corners=corners)))
        if markers:
            names = " or ".join(self.channels.names[marker] for marker in markers)
            cut = replace(cut, note=f"{cut.note}, except for live cells that {names} makes bright")
        yield _Plot(across[best], dye, cut, others=tuple(others))

    def scatter(self) -> tuple[Measure, Measure]:
        """Give forward and side scatter, or forward twice."""
        return self.probe[self.channels.forward[0]], self.probe[
            (self.channels.side or self.channels.forward)[0]
        ]

    def _beside(self, measure: Measure) -> Measure:
        """Choose a channel against which to show a cut on one."""
        return self.probe[self.channels.dna[-1]] if self.channels.dna else measure

    def _noise(self, dye: int) -> float:
        return _MASS_DYE_COFACTOR if self.channels.is_mass else self.probe.cofactors[dye]

    def _rows(self, *measures: Measure) -> np.ndarray:
        return np.flatnonzero(self.left & np.isfinite([measure.values for measure in measures]).all(axis=0))

    def _fit(self, *measures: Measure) -> list[np.ndarray]:
        """Give the values of the events that are left, and then their samples."""
        rows = self._rows(*measures)
        return [*(measure.values[rows] for measure in measures), self.probe.samples[rows]]
