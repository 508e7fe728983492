"""The report: one HTML file that needs nothing else."""

from base64 import b64encode
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any

import jinja2
import matplotlib.pyplot as plt
import pandas as pd
from anndata import AnnData
from matplotlib.backends.backend_agg import FigureCanvasAgg

from cytokit import get, pl, tl
from cytokit._core import colours, provenance, schema
from cytokit._core.errors import InputError
from cytokit._core.files import replacing
from cytokit._core.log import quiet
from cytokit._core.version import __version__
from cytokit.workflow._comparison import Comparison
from cytokit.workflow._methods_text import citations, methods_paragraph
from cytokit.workflow._populations import CELL_TYPE, label_keys

FDR = 0.05

_DPI = 120
_MOST_ROWS, _MOST_PANELS = 2_000, 24
_HEADINGS = {
    "ci_low": "95% CI from",
    "ci_high": "to",
    "p_value": "p",
    "fdr": "FDR",
    "n_samples": "samples",
}


@dataclass
class Report:
    """What the page shows. The template calls the methods."""

    supercells: AnnData
    tables: dict[str, pd.DataFrame]
    comparison: Comparison | None
    condition: str | None
    batch_key: str | None
    preparation: str
    excluded: list[str]

    def write(self, path: Path, gated: AnnData | None) -> None:
        """Draw the figures and write the page. Whatever the user named is escaped, and stays text."""
        pages = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
        pages.undefined, pages.trim_blocks, pages.lstrip_blocks = jinja2.StrictUndefined, True, True
        pages.filters |= {
            "shown": _shown,
            "probability": lambda value: "< 1e-300" if value == 0 else _shown(value),
            "heading": lambda name: _HEADINGS.get(name, name.replace("_", " ")),
        }
        with quiet():
            steps = provenance.steps(self.supercells)
            page = pages.get_template("report.html").render(
                vars(self),
                report=self,
                gated=gated,
                keys=label_keys(self.supercells),
                quality=self.tables["quality"],
                steps=steps,
                methods=methods_paragraph(steps),
                citations=citations(steps),
                pl=pl,
                picture=_picture,
                version=__version__,
                fdr=FDR,
                most_rows=_MOST_ROWS,
            )
        with replacing(path) as temporary:
            temporary.write_text(page, encoding="utf-8")

    def batch_evidence(self) -> Any:
        """Measure the correction, unless the batches share too few cells for that."""
        with suppress(InputError):
            return tl.evaluate_batch_correction(self.supercells, str(self.batch_key), groupby=schema.CLUSTER)

    def title(self, key: str) -> str:
        """Name a kind of population."""
        names = {schema.CLUSTER: "Clusters", CELL_TYPE: "Cell types from the reference"}
        return names.get(key, key.replace(schema.GATE_LAYER, "Gates, layer "))

    def removals(self) -> pd.DataFrame:
        """Tabulate what was read, what each filter removed, and the verdict. Suspects come first."""
        quality = self.tables["quality"].astype({schema.SAMPLE: str}).set_index(schema.SAMPLE)
        filters = get.event_filters(self.supercells).astype({schema.SAMPLE: str})
        removed = filters.pivot(index=schema.SAMPLE, columns="filter", values="n_removed")
        removed = removed[filters["filter"].unique()].reindex(quality.index).fillna(0).astype(int)
        columns = {
            "read": quality["n_events"],
            **{f"−\N{NO-BREAK SPACE}{name}": counts for name, counts in removed.items() if counts.any()},
            "kept": quality["n_kept"],
            "% removed": quality["percent_removed"].round(1),
            "verdict": quality["status"],
            "why": quality["reason"].where(quality["status"] == "suspect", quality["note"]),
        }
        columns["why"] = columns["why"].mask(quality["status"] == "unordered", "Not stored in time order.")
        return (
            pd.DataFrame(columns)
            .sort_values("verdict", key=lambda verdicts: verdicts != "suspect", kind="stable")
            .reset_index()
        )

    def results(self, test: str, key: str | None = None) -> pd.DataFrame:
        """Give a test's rows, strongest first."""
        table = self.tables[test]
        table = table if key is None else table[table["labels"] == key]
        return table.drop(columns="labels").sort_values(["fdr", "p_value"], kind="stable")

    def states(self, key: str) -> pd.DataFrame:
        """Give the tests of state, with the settings and colours that their plots read."""
        table = self.results("states", key)
        step = provenance.steps(self.supercells)[f"differential_state:{key}"]
        table.attrs = step | {"colours": colours.label_colours(self.supercells, key)}
        return table

    def findings(self, test: str) -> pd.DataFrame:
        """Give a test's significant rows."""
        table = self.results(test)
        return table[table["fdr"] < FDR]

    def readable(self, table: pd.DataFrame) -> pd.DataFrame:
        """Drop the columns of a result that say nothing."""
        empty = [name for name, values in table.items() if (values.isna() | (values == "")).all()]
        alike = [name for name in ("contrast",) if name in table and table[name].nunique() <= 1]
        return table.drop(columns=[*empty, *alike])

    def abundances(self, key: str) -> dict[str, Any]:
        """Give the abundance figure's options. Of many populations it shows the strongest."""
        if self.comparison is None:
            return {"populations": list(get.counts(self.supercells, key).sum().nlargest(_MOST_PANELS).index)}
        results = self.results("abundance", key)
        strongest = list(results["population"].unique()[:_MOST_PANELS])
        return {"results": results, "populations": strongest, "subject_key": self.comparison.pairing}


def _picture(plot: Callable[..., Any], *arguments: Any, **options: Any) -> dict[str, Any]:
    """Draw a plot as a PNG, or give the reason why these data have no such plot."""
    before = set(plt.get_fignums())
    try:
        figure, png = plot(*arguments, **options).figure, BytesIO()
        # savefig would go through the whole figure twice, once only for its layout.
        figure.set_dpi(_DPI)
        FigureCanvasAgg(figure).print_png(png, pil_kwargs={"compress_level": 4})
        return {"png": b64encode(png.getvalue()).decode(), "width": round(90 * figure.get_figwidth())}
    except InputError as error:
        return {"png": "", "reason": str(error)}
    finally:
        for number in set(plt.get_fignums()) - before:
            plt.close(number)


def _shown(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(_shown, value))
    if isinstance(value, dict):
        return "; ".join(f"{name}: {_shown(item)}" for name, item in value.items() if item not in (None, []))
    if isinstance(value, float):
        return "" if value != value else f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
    return f"{value:,}" if type(value) is int else str(value)
