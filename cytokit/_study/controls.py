"""What a set of controls shows: each dye's signal, a verdict on each tube, and the matrices they give."""

from base64 import b64decode, b64encode
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import schema, storage
from cytokit._core.errors import InputError, listing, missing
from cytokit._core.log import logger, progress
from cytokit._core.parallel import library_threads
from cytokit._formats.tables import simplify
from cytokit._study.channels import AUTOFLUORESCENCE
from cytokit._study.control_tubes import CELLS, Tube, Tubes, carrier_by_scatter, gains_of, other_gains
from cytokit._study.instrument import top_of_range
from cytokit._study.records import stored_records
from cytokit._vocabulary.tags import pulse
from cytokit.methods.spillover.autofluorescence import FEWEST_CELLS, AutofluorescenceLibrary, cosines
from cytokit.methods.spillover.autospill import autospill
from cytokit.methods.spillover.controls import MIN_EVENTS, Control, Stain, measure_stain, stand_in
from cytokit.methods.spillover.measures import stain_index

GOOD = "good"
SPILLOVER_METHODS = ("median", "autospill")
#: Two controls of one dye reach this cosine, on whatever carriers. The likest dyes in use stay below it.
SAME_DYE = 0.995
_DIM, _FEW, _LIKE_GLOW, _SATURATED = 4, 30, 0.95, 0.1


@dataclass
class ControlNotes(storage.Storable):
    """What goes with a matrix besides its numbers. It travels in the DataFrame's ``attrs``."""

    verdicts: pd.DataFrame
    detectors: list[str]
    gains: dict[str, float]
    library: AutofluorescenceLibrary | None = None

    def attach(self, matrix: pd.DataFrame) -> pd.DataFrame:
        # As text, because pandas copies, compares and writes out whatever is in attrs.
        matrix.attrs[schema.UNS] = b64encode(storage.to_array(self).tobytes()).decode()
        return matrix


def notes_of(matrix: object) -> ControlNotes | None:
    """Give the notes of a matrix that came from controls."""
    text = matrix.attrs.get(schema.UNS) if isinstance(matrix, pd.DataFrame) else None
    return storage.from_array(np.frombuffer(b64decode(text), np.uint8)) if text else None


def complaints(verdicts: pd.DataFrame) -> list[str]:
    """Write a line for each verdict that is not good, naming the controls that got it."""
    bad = verdicts[verdicts["verdict"] != GOOD]
    return [
        f"{listing(rows['file'], 4)}: {verdict}{'' if used else '; left out'}."
        for (verdict, used), rows in bad.groupby(["verdict", "used"], sort=False)
    ]


class MeasuredControls:
    """Controls, each measured against its unstained tube. ``samples`` are the cells that they are for."""

    def __init__(self, tubes: Tubes, samples: AnnData | None = None) -> None:
        self.tubes, self.detectors = tubes, tubes.detectors
        self._blanks: dict[str, Control] = {}
        self._own = [gains_of(record) for record in stored_records(samples)] if samples is not None else []
        #: The controls that can be used.
        self.stains: dict[str, Stain] = {}
        with library_threads(1):
            for name, tube in tubes.blanks.items():
                events = tubes.events(tube).on_scale().thinned(20_000)
                tube.carrier = tube.carrier or carrier_by_scatter(events) or CELLS
                if len(events.light) >= MIN_EVENTS:
                    self._blanks[name] = events
                else:
                    logger.warning("The unstained tube %r has too few events, and is left out.", tube.file)
            rows = [self._judge(tube) for tube in progress(tubes.stained.values(), "Controls", unit="tube")]
        self.verdicts = pd.DataFrame(rows, pd.Index(list(tubes.stained), name="control"))
        self._mark_twins()

    @cached_property
    def unstained_cells(self) -> list[str]:
        """Name the tubes that show the autofluorescence of the cells under study."""
        cells = [self.tubes.blanks[name] for name in self._blanks if self.tubes.blanks[name].carrier == CELLS]
        paired = {tube.unstained for tube in self.tubes.stained.values()}
        chosen = [it for it in cells if it.is_of_study] or [it for it in cells if it.name not in paired]
        return [tube.name for tube in chosen or cells]

    def spectra(self, autofluorescence: bool = True) -> pd.DataFrame:
        """Give dyes x detectors, with peaks of 1."""
        self._speak_up()
        rows = {self.tubes.stained[name].dye: stain.signal for name, stain in self.stains.items()}
        library = None
        if autofluorescence and self.unstained_cells:
            cells = self._study_cells()
            if len(cells.light) >= FEWEST_CELLS:
                with library_threads(1):  # so that the library does not depend on the cores
                    library = AutofluorescenceLibrary.learn(cells.light, np.array(list(rows.values())))
            rows[AUTOFLUORESCENCE] = cells.glow()
        elif autofluorescence:
            logger.warning(
                "There is no unstained tube of cells, so their autofluorescence stays in the dyes. Beads "
                "cannot stand in for them. Add such a tube, or pass autofluorescence=False."
            )
        spectra = pd.DataFrame(np.array(list(rows.values()), np.float64), list(rows), self.detectors)
        return self._notes(library).attach(spectra.div(spectra.max(axis=1), axis=0))

    def spillover(
        self, method: str = "median", stains: Mapping[str, str] | None = None, spare: str | None = None
    ) -> pd.DataFrame:
        """Give the square matrix of the dyes' own detectors, and of a ``spare`` one for autofluorescence."""
        if method not in SPILLOVER_METHODS:
            raise missing("method", method, SPILLOVER_METHODS)
        self._speak_up()
        own = {self.tubes.require(name).name: self.tubes.detector(it) for name, it in (stains or {}).items()}
        signals = {name: stain.signal for name, stain in self.stains.items()}
        if spare is not None:
            if not self.unstained_cells:
                raise InputError(
                    "Autofluorescence needs an unstained tube of cells. Name it with unstained=."
                )
            own[""], signals[""] = self.tubes.detector(spare), self._study_cells().glow()
        own = dict(sorted(self._assign(own).items(), key=lambda item: item[1]))
        columns, names = list(own.values()), [self.detectors[at] for at in own.values()]
        # A detector whose control failed is still corrected for the others.
        matrix, usable = np.eye(len(own)), [at for at, name in enumerate(own) if name in signals]
        for at, name in zip(usable, filter(signals.__contains__, own), strict=True):
            if signals[name][columns[at]] < 0.01 * signals[name].max():
                raise InputError(f"The control {name!r} adds no light to {names[at]!r}. Check its detector.")
            matrix[at] = signals[name][columns] / signals[name][columns[at]]
        if method == "autospill":
            controls = [self._fit_events(name, columns) for name in own if name in signals]
            if len(usable) < len(own):
                raise InputError("AutoSpill needs a usable control for every detector. Leave out the others.")
            top = top_of_range(self.tubes.cells) or max(it.light.max() for it in controls)
            matrix, converged = autospill(controls, top)
            if not converged:
                logger.warning("AutoSpill did not converge. Compare its matrix with method='median'.")
        self.verdicts["detector"] = pd.Series(names, list(own)).reindex(self.verdicts.index, fill_value="")
        return self._notes().attach(pd.DataFrame(matrix, names, names))

    def _judge(self, tube: Tube) -> dict[str, object]:
        every = self.tubes.events(tube)
        events, stain, faults = every.on_scale(), None, []
        tube.carrier = tube.carrier or carrier_by_scatter(events)
        blank, n_lost = self._unstained_for(tube, events), len(every.light) - len(events.light)
        is_apt = bool(blank) and (
            blank == tube.unstained or tube.carrier in ("", self.tubes.blanks[blank].carrier)
        )
        if len(events.light) < 2 * MIN_EVENTS:
            faults.append("too few events")
        elif base := self._blanks[blank] if is_apt else stand_in(events) or self._blanks.get(blank):
            stain = measure_stain(events, base)
            if not is_apt and (tube.carrier == CELLS or base is self._blanks.get(blank)):
                faults.append(f"no unstained tube of {tube.carrier}")
            if stain is None or stain.separation < _DIM:
                faults.append("too dim")
        else:
            faults.append("no negative events and no unstained tube")
        n_positive, used = stain.n_positive if stain else 0, stain is not None and stain.separation > 2
        if stain and n_positive < _FEW:
            faults.append("too few positives")
        if stain and self._is_glow(stain):
            faults.append("like autofluorescence")
            used = used and stain.separation >= _DIM and stain.like_glow < 0.98
        if stain and stain.separation >= _DIM and stain.purity < 0.5:
            faults.append("more than one colour")
        if n_lost > max(5, _SATURATED * (n_lost + n_positive)):
            faults.append("saturated")
        if change := other_gains(tube.gains, self._usual_gains, self.detectors):
            faults.append(f"other gains than {'the samples' if self._own else 'the other tubes'} ({change})")
        if stain and used:
            self.stains[tube.name] = stain
        peak = int(stain.signal.argmax()) if stain else 0
        return {
            "dye": tube.dye,
            "marker": tube.marker,
            "verdict": "; ".join(faults) or GOOD,
            "used": used,
            "peak": self.detectors[peak] if stain else "",
            "positives": n_positive,
            "stain_index": stain_index(stain.positive, stain.negative)[peak] if stain else np.nan,
            "separation": stain.separation if stain else np.nan,
            "like_autofluorescence": stain.like_glow if stain else np.nan,
            "saturated": n_lost,
            "file": tube.file,
            "named": tube.is_named,
            "unstained": self.tubes.blanks[blank].file if is_apt else "",
        }

    def _is_glow(self, stain: Stain) -> bool:
        """Judge by colour. A few detectors cannot tell a dye from glow by that, so it must be dim too."""
        return stain.like_glow > _LIKE_GLOW and (len(self.detectors) >= 16 or stain.separation < _DIM)

    def _unstained_for(self, tube: Tube, events: Control) -> str:
        """Take the tube that the user named, else the nearest in scatter among those of its carrier."""
        if tube.unstained in self._blanks:
            return tube.unstained

        def distance(name: str) -> tuple[bool, float]:
            apart = 0.0
            if len(events.light):
                own, theirs = (np.median(it.scatter, axis=0).clip(1) for it in (events, self._blanks[name]))
                apart = np.abs(np.log(own / theirs)).sum()
            return tube.carrier not in ("", self.tubes.blanks[name].carrier), apart

        return min(self._blanks, key=distance, default="")

    @cached_property
    def _usual_gains(self) -> dict[str, float]:
        """Give the samples' commonest gains, else those of the unstained cells, else the controls'."""
        of_cells = [self.tubes.blanks[name].gains for name in self.unstained_cells]
        return _commonest(self._own) or _commonest(of_cells) or self._control_gains

    @property
    def _control_gains(self) -> dict[str, float]:
        return _commonest([tube.gains for tube in self.tubes.stained.values()])

    def _mark_twins(self) -> None:
        if len(self.stains) < 2 or len(self.detectors) < 16:
            return
        names, signals = list(self.stains), np.array([stain.signal for stain in self.stains.values()])
        for one, other in np.argwhere(cosines(signals, signals) - np.eye(len(names)) > SAME_DYE):
            before = self.verdicts.at[names[one], "verdict"]
            fault = f"the same spectrum as {self.tubes.stained[names[other]].file}"
            self.verdicts.at[names[one], "verdict"] = fault if before == GOOD else f"{before}; {fault}"

    def _speak_up(self) -> None:
        lines = complaints(self.verdicts)
        if not self.stains:
            remedy = "Give controls with brighter stains, and name the unstained one with unstained=."
            raise InputError("\n".join(["None of the controls can be used.", *lines, remedy]))
        for line in lines:
            logger.warning("Control %s", line)

    def _notes(self, library: AutofluorescenceLibrary | None = None) -> ControlNotes:
        return ControlNotes(self.verdicts, self.detectors, self._control_gains, library)

    def _study_cells(self) -> Control:
        return Control(*map(np.concatenate, zip(*map(self._blanks.get, self.unstained_cells), strict=True)))

    def _fit_events(self, name: str, columns: list[int]) -> Control:
        events = self.tubes.events(self.tubes.stained[name]).on_scale() if name else self._study_cells()
        return Control(events.light[:, columns], events.scatter)

    def _assign(self, own: dict[str, int]) -> dict[str, int]:
        """Give each control the detector that was named for it or after its dye, else its brightest."""
        from scipy.optimize import linear_sum_assignment

        by_dye = {simplify(pulse(name).detector): at for at, name in enumerate(self.detectors)}
        for name, tube in self.tubes.stained.items():
            at = self.tubes.detector(tube.detector) if tube.detector else by_dye.get(simplify(tube.dye))
            if at is not None and (tube.detector or at not in own.values()):
                own.setdefault(name, at)
        others = [name for name in self.stains if name not in own]
        free = [at for at in range(len(self.detectors)) if at not in own.values()]
        if len(others) > len(free) or len(set(own.values())) < len(own):
            raise InputError(
                f"Each of the controls {listing(self.tubes.stained)} needs a detector of its own among "
                f"{listing(self.detectors)}. If one is unstained, name it with unstained=."
            )
        if others:
            signals = np.array([self.stains[name].signal for name in others])
            shares = signals[:, free] / signals.max(axis=1, keepdims=True)
            rows, columns = linear_sum_assignment(np.log(shares.clip(1e-6)), maximize=True)
            own |= {others[row]: free[column] for row, column in zip(rows, columns, strict=True)}
            for row in rows[shares[rows, columns] < 0.25]:
                both = [name for name in own if name == others[row] or own[name] == signals[row].argmax()]
                raise InputError(
                    f"The controls {listing(self.tubes.stained[it].file for it in both if it)} are brightest "
                    f"in {self.detectors[signals[row].argmax()]!r}, which belongs to another control or to "
                    "both. Leave out repeated controls, or give each one's detector with stains=."
                )
        return own


def _commonest(gains: list[dict[str, float]]) -> dict[str, float]:
    counts = Counter(tuple(it.items()) for it in gains if it)
    return dict(counts.most_common(1)[0][0]) if counts else {}
