"""Lining up the channels of many files."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias, get_args

import pandas as pd

from cytokit._core import schema
from cytokit._core.errors import listing, missing
from cytokit._core.log import logger
from cytokit._core.schema import KIND
from cytokit._formats.tables import simplify
from cytokit._study.channels import numbered
from cytokit._vocabulary.channels import INTENSITIES, clean_marker

MatchBy: TypeAlias = Literal["both", "channel", "marker"]
Join: TypeAlias = Literal["exact", "inner"]


class Match(NamedTuple):
    """The study's channels, and for each layout of file where they are and what differs."""

    var: pd.DataFrame
    columns: dict[Hashable, tuple[int, ...]]
    differences: dict[Hashable, list[str]]


def match_channels(
    layouts: Mapping[Hashable, pd.DataFrame], uses: Sequence[Hashable], match_by: MatchBy, join: Join
) -> Match:
    """Compare each layout's ``var`` with that of most files. ``uses`` gives the layout of every file."""
    for option, value, choices in ("match_by", match_by, MatchBy), ("join", join, Join):
        if value not in get_args(choices):
            raise missing(f"{option} option", value, get_args(choices))
    if len(layouts) == 1:
        ((layout, var),) = layouts.items()
        return Match(var, {layout: tuple(range(len(var)))}, {layout: []})
    places = {layout: _places(var, match_by) for layout, var in layouts.items()}
    labels = {layout: _labels(var, places[layout]) for layout, var in layouts.items()}
    # The model is the first file with the commonest channels. Each label is the commonest for its channel,
    # among the files that have one: unstained controls do not.
    counts, votes = Counter(uses), Counter[frozenset[str]]()
    label_votes: dict[str, Counter[str]] = defaultdict(Counter)
    for layout, count in counts.items():
        votes[frozenset(places[layout])] += count
        for key, label in labels[layout].items():
            label_votes[key][label] += count
    model = max(layouts, key=lambda layout: (votes[frozenset(places[layout])], len(labels[layout])))
    usual = {key: found.most_common(1)[0][0] for key, found in label_votes.items()}
    keys = list(places[model])
    names = {
        key: name
        for layout, var in layouts.items()
        for key, name in zip(places[layout], _names(var, match_by), strict=True)
    }
    if join == "inner" and (
        shared := [key for key in keys if all(key in found for found in places.values())]
    ):
        if left_out := [names[key] for key in names if key not in shared]:
            logger.warning("Left out channels that some files lack: %s.", listing(left_out, 100))
        keys = shared

    columns, differences = {}, {}
    for layout, found in places.items():
        faults = []
        if lacking := [names[key] for key in keys if key not in found]:
            faults.append(f"no {listing(lacking, 100)}, which other files have")
        if join == "exact" and (extra := [names[key] for key in found if key not in places[model]]):
            faults.append(f"{listing(extra, 100)}, which other files lack")
        for key in keys if match_by == "both" else ():
            here, there = labels[layout].get(key), usual.get(key)
            if here and there and simplify(here) != simplify(there):
                faults.append(f"{here!r} on {names[key]!r}, where other files have {there!r}")
        differences[layout] = faults
        columns[layout] = tuple(found.get(key, -1) for key in keys)
    # A channel that the model leaves unlabelled is described by a file that labels it.
    sources = [next((it for it in (model, *layouts) if key in labels[it]), model) for key in keys]
    var = layouts[model].iloc[list(columns[model])]
    if set(sources) != {model}:
        var = pd.concat([layouts[it].iloc[[places[it][key]]] for it, key in zip(sources, keys, strict=True)])
        var = var.set_axis(numbered(var.index.tolist()))
    return Match(var, columns, differences)


def _names(var: pd.DataFrame, match_by: MatchBy) -> list[str]:
    return (var.index if match_by == "marker" else var[schema.CHANNEL]).tolist()


def _places(var: pd.DataFrame, match_by: MatchBy) -> dict[str, int]:
    spell = simplify if match_by == "marker" else str.casefold
    return {key: at for at, key in enumerate(numbered([spell(name) for name in _names(var, match_by)]))}


def _labels(var: pd.DataFrame, places: dict[str, int]) -> dict[str, str]:
    """Give the labels that the file itself has for its stains."""
    rows = zip(places, var[schema.CHANNEL], var[schema.MARKER], var[KIND], strict=True)
    labels = {
        key: clean_marker(marker, channel) for key, channel, marker, kind in rows if kind in INTENSITIES
    }
    return {key: label for key, label in labels.items() if label}
