"""The names that a user gives to clusters."""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

import pandas as pd

from cytokit._core.errors import InputError
from cytokit._core.files import PathLike
from cytokit._formats.tables import as_text, find_column, read_table

NameSource: TypeAlias = Mapping[Any, Any] | pd.Series | pd.DataFrame | PathLike

DROP = "drop"
#: The column in which a table notes the clusters that it was made for.
CLUSTERING = "clustering"

_OLD = ("cluster", "originalcluster", "oldcluster", "clusterid", "metacluster")
_NEW = ("name", "newcluster", "newname", "celltype", "population", "label", "annotation")


class Names(NamedTuple):
    """Pairs of a cluster and its new name, which is ``None`` to drop it."""

    pairs: list[tuple[str, str | None]]
    clustering: str | None = None


def read_names(names: NameSource | Names, column: str = "cluster") -> Names:
    """Read ``{cluster: name}``, ``{name: [clusters]}``, or a table with those two columns."""
    if isinstance(names, Names):
        return names
    if isinstance(names, Mapping | pd.Series):
        pairs = []
        for key, value in names.items():
            if pd.api.types.is_list_like(value):
                pairs += [(as_text(cluster), _name(key)) for cluster in value]
            elif value != "":
                pairs.append((as_text(key), _name(value)))
        return Names(pairs)
    table = read_table(names, what="table of names", expect=(*_OLD, *_NEW))
    old = find_column(table, (column, *_OLD)) or table.columns[0]
    rest = table.drop(columns=old)
    new = find_column(rest, _NEW) or (rest.columns[0] if rest.shape[1] == 1 else None)
    if new is None:
        raise InputError(
            f"{table.attrs['source']} needs the columns 'cluster' and 'name', with a name in it."
        )
    made_for = {text.lower() for text in table.get(find_column(table, [CLUSTERING]), ()) if text}
    if len(made_for) > 1:
        raise InputError(
            f"{table.attrs['source']} mixes the names of several clusterings. Keep those of one."
        )
    clusters = table[old].str.replace(r"^(\d+)[.,]0+$", r"\1", regex=True)  # a spreadsheet's 3.0 is cluster 3
    rows = zip(clusters.map(_unquoted), table[new].map(_unquoted), strict=True)
    return Names([(cluster, _name(name)) for cluster, name in rows if name], min(made_for, default=None))


def _name(value: object) -> str | None:
    return None if pd.isna(value) or as_text(value).casefold() == DROP else as_text(value)


def _unquoted(text: str) -> str:
    """Undo the apostrophe that keeps a spreadsheet from taking a name for a formula."""
    return text[1:] if text[:2] in ("'=", "'+", "'-", "'@") else text
