"""A run from controls: they give its spillover matrix, or turn its raw spectral files into unmixed ones."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal, NamedTuple

import pandas as pd
from anndata import AnnData

from cytokit import io, pp
from cytokit._core import schema, storage
from cytokit._core.errors import InputError, listing
from cytokit._core.log import quiet
from cytokit._formats.tables import Table
from cytokit._study.control_tubes import Controls, Tubes, open_controls
from cytokit._study.controls import GOOD, MeasuredControls, complaints
from cytokit._study.panel import read_panel
from cytokit._study.plan import StudyPlan, plan_study
from cytokit._study.preparation import Preparation, choose_preparation
from cytokit._study.sheet import Study
from cytokit._study.unmixing import (
    METHODS,
    Unmixing,
    apply_unmixing,
    choose_unmixing,
    unmixed_channels,
    warn_of_gains,
)
from cytokit._vocabulary.channels import is_mass


@dataclass
class RawSpectra(storage.Storable):
    """The channels that a study's files have, and the model that unmixes them."""

    var: pd.DataFrame
    model: Unmixing


@dataclass(frozen=True)
class UnmixedPlan(StudyPlan):
    """A study of raw spectral files that reads as if they were unmixed. ``var`` describes the dyes."""

    raw: RawSpectra = field(kw_only=True)

    def select(self, samples: str | Iterable[str]) -> "UnmixedPlan":
        part = super().select(samples)
        return replace(self, files=part.files, table=part.table)

    def read(self, sample: str | None = None, *, named: bool = True) -> AnnData:
        return self._unmix(StudyPlan(self.files, self.table, self.raw.var).read(sample, named=named))

    def probe(self) -> AnnData:
        return self._unmix(StudyPlan(self.files, self.table, self.raw.var).probe())

    def _unmix(self, cells: AnnData) -> AnnData:
        with quiet():
            return apply_unmixing(cells, self.raw.model, self.var)


def raw_spectra(plan: StudyPlan) -> RawSpectra | None:
    """Give what a run must keep to read a plan's cells again."""
    return plan.raw if isinstance(plan, UnmixedPlan) else None


def with_raw_spectra(plan: StudyPlan, raw: RawSpectra | None) -> StudyPlan:
    """Undo `raw_spectra`."""
    return UnmixedPlan(plan.files, plan.table, plan.var, plan.unreadable, raw=raw) if raw else plan


class Reading(NamedTuple):
    """A study's plan, and what its controls gave."""

    plan: StudyPlan
    spillover: Table | Literal[False] | None
    #: The verdicts and the matrix, for the run folder.
    tables: dict[str, pd.DataFrame]
    #: How the controls were used, in a sentence for the report.
    reason: str = ""

    def prepare(self, probe: AnnData, cofactor: float | None) -> Preparation:
        """Do as `choose_preparation`."""
        chosen = choose_preparation(probe, spillover=self.spillover, cofactor=cofactor)
        return replace(chosen, reason=self.reason or chosen.reason)


def plan_reading(
    sheet: Study,
    controls: Controls | Unmixing | None,
    spillover: Table | Literal[False] | None,
    panel: Table | None,
    **options: Any,
) -> Reading:
    """Plan a study with `plan_study`'s ``options``, and decide from its controls how to read it."""
    if controls is None:
        return Reading(plan_study(sheet, panel=panel, **options), spillover, {})
    if spillover is not None:
        raise InputError("The controls give the matrix. Leave out either controls= or spillover=.")
    if isinstance(controls, str | os.PathLike) and Path(controls).suffix.lower() == ".npz":
        controls = io.read_model(controls)
        if not isinstance(controls, Unmixing):
            raise InputError("This model is no unmixing. Give controls= one from ck.pp.fit_unmixing.")
    if isinstance(controls, Unmixing):
        plan = plan_study(sheet, **options)
        warn_of_gains(plan.probe(), controls)
        return _unmixed(plan, controls, panel)

    source = open_controls(controls)
    if is_mass(source.cells.var.get(schema.CHANNEL, source.cells.var_names).tolist()):
        matrix = pp.estimate_spillover(source.everything())
        return Reading(plan_study(sheet, panel=panel, **options), matrix, _tables(None, "spillover", matrix))
    tubes = Tubes(source)
    plan = plan_study(sheet, panel=None if tubes.are_spectral else panel, **options)
    measured = MeasuredControls(tubes, probe := plan.probe())
    if not measured.verdicts["used"].all():  # its dye would be counted as the others
        remedy = (
            "Replace the controls that were left out, or take them off the sheet if no sample has their dye."
        )
        raise InputError("\n".join(["Not all controls can be used.", *complaints(measured.verdicts), remedy]))
    if tubes.are_spectral:
        return _unmixed(plan, choose_unmixing(probe, measured.spectra()), panel)
    matrix = measured.spillover()
    reason = f"Compensated by a matrix from {_summary(measured.verdicts)}."
    return Reading(plan, matrix, _tables(measured.verdicts, "spillover", matrix), reason)


def _unmixed(plan: StudyPlan, model: Unmixing, panel: Table | None) -> Reading:
    var = unmixed_channels(plan.var, model, "marker")
    if panel is not None:
        rules = read_panel(panel, plan.table)
        if rules.group_by:
            raise InputError(
                f"One set of controls needs one panel, not one for each {listing(rules.group_by)}."
            )
        var, problems = rules.apply(var)
        if problems:
            dyes = listing(model.spectra.index, 60)
            raise InputError(f"After unmixing: {'; '.join(problems)}. The dyes are {dyes}.")
    # A sample's saved result is named after ``var``, so other controls make the run redo it.
    numbers = [
        model.spectra.to_numpy(),
        model.weights,
        *(vars(model.library).values() if model.library else ()),
    ]
    digest = sha256(b"".join(it.tobytes() for it in numbers if it is not None)).hexdigest()
    var["unmixing"] = f"{model.method} {digest[:12]}"
    source = "" if model.verdicts is None else f", from {_summary(model.verdicts)}"
    return Reading(
        with_raw_spectra(replace(plan, var=var), RawSpectra(plan.var, model)),
        False,
        _tables(model.verdicts, "spectra", model.spectra),
        f"Spectral cytometry, unmixed by {METHODS[model.method]}{source}.",
    )


def _summary(verdicts: pd.DataFrame) -> str:
    if (verdicts["verdict"] == GOOD).all():
        return f"{len(verdicts)} controls, all of them good"
    return f"{len(verdicts)} controls, of which these are doubtful: {' '.join(complaints(verdicts))[:-1]}"


def _tables(verdicts: pd.DataFrame | None, name: str, matrix: pd.DataFrame) -> dict[str, pd.DataFrame]:
    tables = {name: pd.DataFrame(matrix.to_numpy(), matrix.index.rename("dye"), matrix.columns).reset_index()}
    return tables if verdicts is None else tables | {"controls": verdicts.drop(columns="named").reset_index()}
