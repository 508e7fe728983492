"""The keywords that a written FCS file takes over from the files that its cells came from."""

import json
import re
from collections.abc import Sequence
from itertools import zip_longest

from anndata import AnnData

from cytokit._core import schema
from cytokit._core.errors import InputError
from cytokit._core.log import logger
from cytokit._formats.fcs import spillover
from cytokit._formats.fcs.copies import OF_A_CHANNEL, Storage, common_storage, original_channels
from cytokit._study.records import FileRecord
from cytokit._vocabulary.channels import clean_marker

#: Keywords that describe the old file's channels, values or layout, and would be false of the new one.
_STALE = re.compile(
    OF_A_CHANNEL.pattern
    + r"|\$?G\d+\D.*|\$(DFC.*|COMP|PKN?\d+|TIMESTEP|UNICODE|UNSTAINED.*|FIL|LAST_MODIFIE.)"
    r"|\$?SPILL(OVER)?|APPLY COMPENSATION|TRANSFORMATION|FCSVERSION|GUID|FILENAME|CYTOKIT_.*|"
)


def inherited(files: Sequence[FileRecord]) -> dict[str, str]:
    """Keep the keywords on which all the files agree."""
    return {key: value for key, value in _common(files).items() if not _STALE.fullmatch(key)}


def channel_storage(channels: Sequence[str], files: Sequence[FileRecord]) -> list[Storage]:
    """Give the way in which the files stored each of the study's channels."""
    originals = []
    for file in files:
        keywords, renamed = json.loads(file.keywords), json.loads(file.renamed)
        own = original_channels(keywords) if keywords else {}
        originals.append({renamed.get(name, name): storage for name, storage in own.items()})
    return [common_storage([own.get(channel) for own in originals]) for channel in channels]


def stain_labels(adata: AnnData, channels: Sequence[str]) -> list[str]:
    """Keep the file's own labels, unless a panel or the user has named a channel otherwise."""
    markers = [text if isinstance(text, str) else "" for text in adata.var.get(schema.MARKER, ())]
    labels = []
    for name, channel, marker in zip_longest(map(str, adata.var_names), channels, markers, fillvalue=""):
        cleaned = clean_marker(marker, channel)
        labels.append(marker if name in (channel, cleaned, f"{cleaned}_{channel}") else name)
    return labels


def spillover_keywords(channels: Sequence[str], files: Sequence[FileRecord]) -> dict[str, str]:
    """Give the files' matrix, if they share one and all of its detectors are written."""
    try:
        matrices = [file.spillover() for file in files]
    except InputError:
        return {}
    if not matrices or (matrix := matrices[0]) is None:
        return {}
    if not all(map(matrix.equals, matrices[1:])):
        logger.warning("The samples' spillover matrices differ. To keep them, put {sample} in the path.")
        return {}
    if not set(matrix.columns) <= set(channels):
        return {}
    text, old = spillover.format_spillover(matrix), _common(files)
    # Scripts for Diva's files look for the matrix under Diva's own keyword.
    keywords = {"$SPILLOVER": text} | ({"SPILL": text} if "SPILL" in old else {})
    return keywords | {key: old[key] for key in ["APPLY COMPENSATION"] if key in old}


def _common(files: Sequence[FileRecord]) -> dict[str, str]:
    entries = [set(json.loads(file.keywords).items()) for file in files]
    return {key: value for key, value in (sorted(set.intersection(*entries)) if entries else []) if value}
