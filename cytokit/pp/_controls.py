"""Spillover matrices and spectra from single-stain controls."""

import json
import re
from collections.abc import Mapping

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import adapter, schema
from cytokit._core.adapter import Markers
from cytokit._core.errors import InputError, listing, missing
from cytokit._core.log import logger
from cytokit._core.parallel import map_threads
from cytokit._core.schema import KIND
from cytokit._study.channels import AUTOFLUORESCENCE, describe_channels, intensity_columns
from cytokit._study.channels import detectors as channel_names
from cytokit._study.plan import plan_study
from cytokit._study.records import FileRecord, records_by_sample
from cytokit._study.sheet import Study
from cytokit.methods.spillover import Control, background, dye_signal

_UNSTAINED = re.compile(r"unstain|unlabel|no.?stain|blank|negative", re.IGNORECASE)


def estimate_spillover(
    controls: AnnData | Study,
    *,
    unstained: str | None = None,
    stains: Mapping[str, str] | None = None,
    detectors: Markers = None,
) -> pd.DataFrame:
    """Estimate a spillover matrix from single-stain controls (Bagwell and Adams 1993).

    In each control the brighter half of the stained events is compared with negative events of the same
    scatter: its own if it has any, else the unstained control's. A coefficient is the median, over those
    events, of the ratio of the light that the stain adds to two detectors. Saturated events are left out.

    Parameters
    ----------
    controls
        One sample for each dye: an AnnData, or anything that ``ck.io.read_study`` takes.
    unstained
        The unstained sample. By default the one whose sample or tube name says so, if any.
    stains
        The detector of each control, by sample. The others get the free detectors in which they are
        brightest; the log says which.
    detectors
        The channels to choose from; by default all fluorescence areas.

    Returns
    -------
    The fraction of each row's dye that each column's detector sees, for ``ck.pp.compensate``.
    """
    from scipy.optimize import linear_sum_assignment

    tubes = _Tubes(controls, unstained, detectors)
    own = {str(sample): tubes.detector(name) for sample, name in (stains or {}).items()}
    if unknown := own.keys() - tubes.stained.keys():
        raise missing("stained control", min(unknown), tubes.stained)
    if len(tubes.stained) > len(tubes.detectors) or len(set(own.values())) < len(own):
        raise InputError(
            f"Each of the controls {listing(tubes.stained)} needs a detector of its own among "
            f"{listing(tubes.detectors)}. If one is unstained, name it with unstained=."
        )
    others = [sample for sample in tubes.stained if sample not in own]
    free = [at for at in range(len(tubes.detectors)) if at not in own.values()]
    if others:
        signals = np.array(map_threads(tubes.signal, others))
        shares = signals[:, free] / signals.max(axis=1, keepdims=True)
        rows, columns = linear_sum_assignment(np.log(shares.clip(1e-6)), maximize=True)
        own |= {others[row]: free[column] for row, column in zip(rows, columns, strict=True)}
        if dim := [others[row] for row in rows[shares[rows, columns] < 0.25]]:
            raise InputError(
                f"The detector in which {listing(dim)} is brightest belongs to another control. Leave out "
                "repeated controls, or give each one's detector with stains=."
            )
    order = sorted(own, key=own.__getitem__)
    columns = [own[sample] for sample in order]
    signals = np.array(map_threads(lambda sample: tubes.signal(sample, own[sample])[columns], order))
    names = [tubes.detectors[at] for at in columns]
    logger.info("estimate_spillover: %s", ", ".join(map("{} from {}".format, names, order)))
    return pd.DataFrame(signals / np.diag(signals)[:, None], names, names)


def estimate_spectra(
    controls: AnnData | Study,
    *,
    unstained: str | None = None,
    names: Mapping[str, str] | None = None,
    autofluorescence: bool = True,
    detectors: Markers = None,
) -> pd.DataFrame:
    """Estimate each dye's spectrum from single-stain controls, as `estimate_spillover` does its rows.

    Parameters
    ----------
    controls
        One sample for each dye, with raw detectors: an AnnData, or anything that ``ck.io.read_study`` takes.
    unstained
        The unstained sample. By default the one whose sample or tube name says so, if any.
    names
        What to call each control's dye, by sample. By default the sample's name without ``(Beads)`` or
        ``(Cells)``.
    autofluorescence
        Add the unstained sample's spectrum as the row ``AF``. It should be of the cells under study.
    detectors
        The channels to use; by default all fluorescence areas.

    Returns
    -------
    Dyes x detectors, each row with a peak of 1, for `unmix`.
    """
    tubes = _Tubes(controls, unstained, detectors)
    if unknown := (names or {}).keys() - tubes.stained.keys():
        raise missing("stained control", min(unknown), tubes.stained)
    dyes = [(names or {}).get(name) or re.sub(r"[ _]*\((Beads|Cells)\)$", "", name) for name in tubes.stained]
    signals = map_threads(tubes.signal, tubes.stained)
    if autofluorescence:
        if tubes.unstained is None:
            raise InputError(
                "Autofluorescence needs unstained=. Name that sample, or pass autofluorescence=False."
            )
        dyes, signals = [*dyes, AUTOFLUORESCENCE], [*signals, background(tubes.unstained)]
    spectra = pd.DataFrame(np.array(signals, np.float64), dyes, tubes.detectors)
    peaks = (f"{dye} peaks in {detector}" for dye, detector in spectra.idxmax(axis=1).items())
    logger.info("estimate_spectra: %s", ", ".join(peaks))
    return spectra.div(spectra.max(axis=1), axis=0)


class _Tubes:
    """A set of controls, split into its samples."""

    def __init__(self, controls: AnnData | Study, unstained: str | None, detectors: Markers) -> None:
        # Each control labels its own detector only.
        cells = controls if isinstance(controls, AnnData) else plan_study(controls, match_by="channel").read()
        channels = channel_names(cells)
        kinds = describe_channels(channels, [""] * len(channels))[KIND].to_numpy()
        self.cells, self.columns = cells, intensity_columns(cells, detectors)
        if detectors is None:
            self.columns = self.columns[kinds[self.columns] != "duplicate"]
        self.detectors = [channels[at] for at in self.columns]
        values = adapter.matrix(cells, schema.RAW if schema.RAW in cells.layers else None)
        self.stained = {
            sample: Control(values[rows][:, self.columns], values[rows][:, kinds == "scatter"])
            for sample, rows in adapter.group_rows(adapter.samples(cells)).items()
        }
        if unstained is not None and unstained not in self.stained:
            raise missing("sample", unstained, self.stained)
        records = records_by_sample(cells)
        blanks = [sample for sample in self.stained if _is_unstained(sample, records[sample])]
        if unstained is None and len(blanks) > 1:
            raise InputError(f"{listing(blanks)} are all unstained. Choose one with unstained=.")
        chosen = unstained or next(iter(blanks), None)
        self.unstained = self.stained[chosen].on_scale() if chosen else None
        self.stained = {name: tube for name, tube in self.stained.items() if name not in (chosen, *blanks)}
        if not self.stained:
            raise InputError("There are no stained controls. Give one sample for each dye.")

    def detector(self, name: str) -> int:
        column = adapter.marker_columns(self.cells, name)[0]
        if column not in self.columns:
            raise missing("detector", name, self.detectors)
        return list(self.columns).index(column)

    def signal(self, sample: str, peak: int | None = None) -> np.ndarray:
        try:
            return dye_signal(self.stained[sample], self.unstained, peak)
        except InputError as error:
            raise InputError(f"Cannot use the control {sample!r}: {error}.") from None


def _is_unstained(sample: str, files: list[FileRecord]) -> bool:
    keywords = [json.loads(record.keywords) for record in files]
    tubes = [entries.get(key, "") for entries in keywords for key in ("TUBE NAME", "TUBENAME")]
    return any(map(_UNSTAINED.search, [sample, *tubes]))
