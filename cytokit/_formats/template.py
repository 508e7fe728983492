"""OpenCyto-style gating templates."""

from cytokit._core.errors import InputError, listing
from cytokit._formats.tables import MISSING, Table, find_column, read_table
from cytokit.methods.templates.steps import Step, in_order, parse_steps

_REQUIRED = {
    "alias": ("alias", "population", "name"),
    "pop": ("pop", "side", "sign"),
    "parent": ("parent",),
    "dims": ("dims", "markers", "channels"),
    "gating_method": ("gating_method", "method"),
}
_OPTIONAL = {
    "gating_args": ("gating_args", "args", "arguments"),
    "collapseDataForGating": ("collapseDataForGating", "collapse"),
    "groupBy": ("groupBy",),
    "preprocessing_method": ("preprocessing_method",),
    "preprocessing_args": ("preprocessing_args",),
}
_MOST_ROWS = 1000


def template_steps(source: Table) -> list[Step]:
    """Read and check a template, and put its rows in an order in which they can run."""
    table = read_table(source, what="gating template", expect=("alias", "gating_method", "parent"))
    where = table.attrs["source"]
    columns = {name: find_column(table, spellings) for name, spellings in (_REQUIRED | _OPTIONAL).items()}
    if lacking := [name for name in _REQUIRED if columns[name] is None]:
        raise InputError(f"{where} needs the columns {listing(lacking)}. It has {listing(table.columns)}.")
    if len(table) > _MOST_ROWS:
        raise InputError(f"{where} has {len(table):,} rows, but may have {_MOST_ROWS:,}.")
    steps: list[Step] = []
    for line, cells in table.where(~table.isin(MISSING), "").iterrows():
        # Spreadsheets want an apostrophe before a bare sign.
        row = {name: cells[column].removeprefix("'") if column else "" for name, column in columns.items()}
        if row["alias"].startswith("#") or not (row["parent"] or row["dims"] or row["gating_method"]):
            continue  # a remark
        try:
            if not row["parent"]:
                raise InputError("It has no parent. Write root for all cells.")
            steps += parse_steps(row, f"{where}, line {line}")
        except InputError as error:
            raise InputError(f"{where}, line {line}: {error}") from None
        if len(steps) > 4 * _MOST_ROWS:
            raise InputError(f"{where} makes over {4 * _MOST_ROWS:,} gates.")
    if not steps:
        raise InputError(f"{where} has no gates.")
    return in_order(steps)
