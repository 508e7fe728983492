"""The two tests of a run, on each kind of population."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit import tl
from cytokit._core import adapter, schema
from cytokit._core.errors import InputError
from cytokit._study.design import plan_test
from cytokit._study.tally import tally
from cytokit.workflow._populations import label_keys

_NO_STATES = ["population", "marker", "effect", "ci_low", "ci_high", "statistic", "p_value", "fdr", "note"]


@dataclass(frozen=True)
class Comparison:
    """A design and a contrast that the sheet can answer."""

    design: str
    contrast: Any
    batch: str | bool
    formula: str  # the design, with what the tests add to it
    condition: str  # the column that the plots group by
    pairing: str | None

    def test(self, supercells: AnnData) -> dict[str, pd.DataFrame]:
        """Test abundance and state."""
        options: dict[str, Any] = {"design": self.design, "contrast": self.contrast, "batch": self.batch}
        keys = label_keys(supercells)
        abundance = {key: tl.differential_abundance(supercells, key, **options) for key in keys}
        if np.isin(adapter.channel_roles(supercells), schema.STATE_ROLES).any():
            states = {key: tl.differential_state(supercells, key, **options) for key in keys}
        else:
            states = {schema.CLUSTER: pd.DataFrame(columns=_NO_STATES)}
        return {"abundance": stack(abundance), "states": stack(states)}


def plan_comparison(
    probe: AnnData, design: str | None, contrast: str | Sequence[str] | None, batch: str | bool
) -> Comparison | None:
    """Put the question to a sample of the files, so that what the tests would refuse is refused at once."""
    if design is None and contrast is None:
        return None
    if design is None or contrast is None:
        raise InputError("Tests need both design= and contrast=. Give the other too, or neither.")
    checked = plan_test(tally(probe, None), design, contrast, batch=batch)
    return Comparison(design, contrast, batch, str(checked.formula), checked.tested[0], checked.pairing)


def stack(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Join the tables of several kinds of population, with a column ``labels`` that tells them apart."""
    return pd.concat([table.assign(labels=key) for key, table in tables.items()], ignore_index=True)
