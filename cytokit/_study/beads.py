"""A study's normalisation beads: which kind, the baseline, and each acquisition's factors and flags."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import adapter, provenance, schema
from cytokit._core.errors import InputError, listing, missing
from cytokit._core.log import logger
from cytokit._formats.barcode_key import mass_in
from cytokit._formats.fcs.dataset import channel_names
from cytokit._formats.tables import Table, find_column, read_table, require_numbers, simplify
from cytokit._study.metals import columns_by_mass, metals
from cytokit._study.records import FileRecord
from cytokit.methods.mass import beads as method
from cytokit.methods.mass import drift

Beads: TypeAlias = str | Sequence[int] | None
Baseline: TypeAlias = Table | pd.Series | Mapping[Any, float] | None
Masses: TypeAlias = tuple[int, ...]

#: Slots of ``uns["cytokit"]``.
BEADS, TRACES, BASELINE = "beads", "bead_traces", "bead_baseline"
DOUBTS = "acquisition_doubts"
CITATION = "Finck et al. 2013, Cytometry A 83:483"
#: Marks the files that cytokit has normalised. It stays true of any copy of their raw values.
KEYWORD = "BEADS_NORMALIZED"

FEWEST, _FEW = 20, 100
_DIM, _LONGEST_GAP = 0.5, 0.25
_TRACE_POINTS = 60
_ALIASES = {"dvs": "eq4", "eq": "eq4", "fluidigm": "eq4", "xt": "eq6"}
_NORMALIZED_NAME = re.compile(r"(?<![a-z])(?<!non.)(?<!not.)(?<!un.)(?<!pre.)normali[sz]ed", re.IGNORECASE)


class Sighting(NamedTuple):
    """All that the first pass keeps of one kind of bead in one acquisition."""

    n_beads: int
    sketch: np.ndarray


class Normalized(NamedTuple):
    """One acquisition's result."""

    factors: np.ndarray
    is_bead: np.ndarray
    facts: dict[str, Any]
    trace: pd.DataFrame


class BeadChannels:
    """Finds beads, and their factors, among events that have some cells' channels."""

    def __init__(self, adata: AnnData) -> None:
        kinds = adapter.channel_kinds(adata)
        self.ions, self.by_mass = list(metals(adata)), columns_by_mass(adata)
        self.dna = [column for column in self.ions if kinds[column] == "dna"]
        self.clock = next(iter(np.flatnonzero(kinds == "time")), None)

    def columns(self, masses: Collection[int]) -> list[int]:
        """Find the channels of some masses."""
        return [self.by_mass[mass] for mass in masses]

    def find(self, counts: np.ndarray, masses: Masses) -> np.ndarray:
        """Find the rows of the single beads."""
        return method.find_beads(counts, self.columns(masses), self.dna, self.ions)

    def sight(self, counts: np.ndarray, masses: Masses, rows: np.ndarray) -> Sighting:
        """Sum up the beads in some rows."""
        return Sighting(len(rows), method.sketch(counts[rows][:, self.columns(masses)]))

    def normalize(
        self, counts: np.ndarray, rows: np.ndarray, baseline: pd.Series, done: str, window: int | None = None
    ) -> Normalized:
        """Give the factors from the beads in some rows; 1 if the work is ``done``, or the beads are few."""
        columns = self.columns(baseline.index)
        times = drift.steady_clock(None if self.clock is None else counts[:, self.clock], len(counts))
        rows = rows[np.argsort(times[rows], kind="stable")]
        factors, level, gap, trace = np.ones(len(counts), np.float32), np.nan, np.nan, pd.DataFrame()
        if len(rows) >= FEWEST:
            beads = counts[rows][:, columns]
            smooth = drift.smooth_beads(times[rows], beads, window)
            own = drift.bead_factors(times, times[rows], smooth, baseline.to_numpy()).astype(np.float32)
            factors, level = factors if done else own, 1 / float(np.median(own[rows]))
            gap = np.diff(np.sort(rows), prepend=0, append=len(counts)).max() / len(counts)
            trace = _trace((times[rows] - times.min()) / np.ptp(times), beads, factors[rows], baseline.index)
        facts = {
            "status": "already" if done else "normalized" if len(rows) >= FEWEST else "too few beads",
            "n_events": len(counts),
            "n_beads": len(rows),
            "bead_level": level,
            "lowest_factor": float(factors.min(initial=np.inf)),
            "highest_factor": float(factors.max(initial=0)),
            "longest_gap": gap,
            "note": done,
        }
        return Normalized(factors, method.with_beads(counts, columns, rows, factors), facts, trace)

    def scale(self, counts: np.ndarray, factors: np.ndarray, out: np.ndarray) -> None:
        """Multiply the mass channels by the events' factors, and copy the others."""
        is_ion = np.isin(range(counts.shape[1]), self.ions)
        np.multiply(counts, np.where(is_ion, factors[:, None], np.float32(1)), out=out)


def bead_kinds(present: Collection[int], beads: Beads, baseline: pd.Series | None) -> list[Masses]:
    """List the masses of each kind of bead that is asked for and that the channels could show."""
    kinds: Collection[Sequence[int]] = method.BEAD_MASSES.values()
    if isinstance(beads, str):
        if (name := _ALIASES.get(simplify(beads), simplify(beads))) not in method.BEAD_MASSES:
            raise missing("kind of bead", beads, method.BEAD_MASSES)
        kinds = [method.BEAD_MASSES[name]]
    elif beads is not None:
        kinds = [[mass_in(str(mass)) or 0 for mass in beads]]
    elif baseline is not None:
        kinds = [list(baseline.index)]
    usable = set(present) if baseline is None else set(present) & set(baseline.index)
    seen = [(kind, tuple(mass for mass in kind if mass in usable)) for kind in kinds]
    return [
        own
        for kind, own in seen
        if len(own) >= max(min(3, len(kind)), len(kind) - 2, 1) and own[0] == kind[0]
    ]


def choose_baseline(
    sightings: Mapping[str, Mapping[Masses, Sighting]], done: Mapping[str, str], given: pd.Series | None
) -> pd.Series | None:
    """Choose the study's kind of bead, and give their baseline by mass; ``None`` if no file has enough.

    It is the median of all beads. If some files are normalised already, the others are brought to theirs.
    """
    kinds = next(iter(sightings.values()), {})
    masses = max(kinds, key=lambda kind: sum(own[kind].n_beads for own in sightings.values()), default=())
    enough = {
        name: own[masses] for name, own in sightings.items() if masses and own[masses].n_beads >= FEWEST
    }
    if not enough:
        return None
    if given is not None:
        return given[list(masses)]
    pooled = [one for name, one in enough.items() if done[name]] or list(enough.values())
    return pd.Series(
        method.pooled_median([one.sketch for one in pooled], [one.n_beads for one in pooled]), masses
    )


def read_baseline(source: Baseline) -> pd.Series | None:
    """Read the counts that beads are to have, by mass."""
    if source is None:
        return None
    if isinstance(source, pd.Series | Mapping):
        source = pd.DataFrame(list(source.items()), columns=["mass", "counts"])
    cells = read_table(source, what="bead baseline", expect=["mass", "counts"])
    names = [find_column(cells, [name]) for name in ("mass", "counts")]
    if None not in names:
        masses, counts = [mass_in(text) for text in cells[names[0]]], require_numbers(cells[names[1]])
        if all(masses) and len(set(masses)) == len(masses) and (np.isfinite(counts) & (counts > 0)).all():
            return pd.Series(counts, masses)
    raise InputError(
        f"{cells.attrs['source']} needs a column 'mass' that has each bead mass once, and a column 'counts' "
        "above 0. Save one with ck.get.bead_baseline."
    )


def why_normalized(files: Sequence[FileRecord]) -> str:
    """Say what shows that a sample's files were normalised before, or give ``""``."""
    for file in files:
        keywords = json.loads(file.keywords)
        channels = map(simplify, channel_names(keywords)[0] if "$PAR" in keywords else ())
        if keywords.get("FLUIDIGMNORMALIZED", "").lower() == "true":
            return "the instrument's software normalised it"
        if KEYWORD in keywords or file.written_layer() != schema.RAW:
            return "cytokit processed it"
        if "beaddist" in channels:
            return "it has a normaliser's channel beadDist"
        if _NORMALIZED_NAME.search(file.file):
            return "its name says that it is normalised"
    return ""


def no_beads(samples: Collection[str], kinds: Collection[Masses]) -> InputError:
    """Build the error for a study without beads."""
    sought = " or ".join(str(list(masses)) for masses in kinds)
    cause = f"fewer than {FEWEST} beads at the masses {sought}" if kinds else "too few of the beads' channels"
    return InputError(
        f"Cannot normalise {listing(samples, 6)}: each has {cause}. If the files were normalised and their "
        "beads removed, leave this step out. For other beads, give their masses with beads=."
    )


def store_beads(
    adata: AnnData,
    facts: Mapping[str, dict],
    traces: Mapping[str, pd.DataFrame],
    baseline: pd.Series,
    given: bool,
) -> pd.DataFrame:
    """Flag the acquisitions whose factors are in doubt, warn of them, and keep the tables."""
    table = pd.DataFrame(list(facts.values()))
    table.insert(0, schema.SAMPLE, list(facts))
    levels, has_raw = table["bead_level"], (table["status"] != "already").any()
    reasons = []
    for at, row in enumerate(table.to_dict("records")):
        others = levels.drop(at).dropna()
        peers = {
            "the other files'": others.median() if len(others) else np.nan,
            "the baseline": 1 if given else np.nan,
        }
        reasons.append(_doubts(row, peers, has_raw))
    table["reason"] = reasons
    for reason, names in table[table["reason"] != ""].groupby("reason")[schema.SAMPLE]:
        logger.warning("%s: %s", listing(names, 6), reason)
    parts = [trace.assign(sample=name) for name, trace in traces.items() if len(trace)]
    joined = pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()
    saved = pd.DataFrame({"mass": baseline.index.to_numpy(int), "counts": baseline.to_numpy(float)})
    for slot, value in (BEADS, table), (TRACES, joined), (BASELINE, saved):
        provenance.store(adata, slot, value.rename(index=str))
    store_doubts(adata, dict(zip(facts, reasons, strict=True)))
    return table


def store_doubts(adata: AnnData, doubts: Mapping[str, str]) -> None:
    """Keep what is in doubt about each sample's beads or barcodes, for the verdicts on samples."""
    table = pd.DataFrame(list(doubts.items()), columns=[schema.SAMPLE, "reason"])
    provenance.store(adata, DOUBTS, table.rename(index=str))


def with_doubts(verdicts: pd.DataFrame, adata: AnnData) -> pd.DataFrame:
    """Flag, in a table of verdicts by sample, those whose beads or barcodes are in doubt."""
    if (table := provenance.stored(adata, DOUBTS)) is None:
        return verdicts
    doubts = table.astype(str).set_index(schema.SAMPLE)["reason"].reindex(verdicts.index, fill_value="")
    return verdicts.assign(
        status=verdicts["status"].mask(doubts != "", "suspect"),
        reason=(doubts + " " + verdicts["reason"]).str.strip(),
        flagged=verdicts["flagged"] | (doubts != ""),
    )


def _doubts(row: dict, peers: Mapping[str, float], has_raw: bool) -> str:
    if row["status"] == "too few beads":
        return f"It has only {row['n_beads']} beads, so it was not normalised."
    if row["status"] == "already":
        is_apart = has_raw and row["n_beads"] < FEWEST
        return "It was normalised elsewhere and has no beads left, so its scale may differ." * bool(is_apart)
    shares = {name: row["bead_level"] / level for name, level in peers.items()}
    dim = [
        f"Its beads are only {share:.0%} as bright as {name}."
        for name, share in shares.items()
        if share < _DIM
    ]
    sentences = dim[:1]
    if row["n_beads"] < _FEW:
        sentences.append(f"Its factors rest on only {row['n_beads']} beads.")
    if row["longest_gap"] > _LONGEST_GAP:
        sentences.append(f"{row['longest_gap']:.0%} of its events lie in one stretch without beads.")
    return " ".join(sentences)


def _trace(passed: np.ndarray, beads: np.ndarray, factors: np.ndarray, masses: Sequence[int]) -> pd.DataFrame:
    """Take the beads' medians in stretches of the run, apart from the smoothing that they are to check."""
    parts = np.array_split(np.arange(len(beads)), np.clip(len(beads) // 100, 5, _TRACE_POINTS))
    before, after = (
        np.ravel([np.median(values[part], axis=0) for part in parts])
        for values in (beads, beads * factors[:, None])
    )
    moments = np.repeat([np.median(passed[part]) for part in parts], len(masses))
    return pd.DataFrame(
        {"time": moments, "mass": np.tile(masses, len(parts)), "before": before, "after": after}
    )
