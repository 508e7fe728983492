"""The cuts of quality control are the study's: they keep real cells, treat twins alike, and are gates."""

import pickle

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

import cytokit as ck
from benchmarks.made_effects import SCENARIOS, Tube, write_cohort
from benchmarks.qc import labelled
from cytokit._study.plan import plan_study
from cytokit._study.preparation import choose_preparation, prepare
from cytokit._study.quality import uneven_removal
from cytokit.methods.gates.shapes import Range
from cytokit.pp._qc.control import learn_cuts
from tests.simulated import POPULATIONS, STAINS, draw

JUNK = ["debris", "dead", "doublet"]
SCATTER, PULSE = ["FSC-A", "FSC-H", "SSC-A"], ["FSC-A", "FSC-H"]


class Sample:
    """Clean blood, to which a test adds faults and unusual cells."""

    def __init__(self, number, n_events=3000):
        self.number, self.rng = number, np.random.default_rng(number)
        truth, scatter, stains = draw(n_events, self.rng)
        extra = self.rng.normal([0, 150], 60, (n_events, 2))
        self.table = pd.DataFrame(
            np.c_[scatter, stains, extra], columns=[*SCATTER, *STAINS, "CD34", "Zombie"]
        )
        self.kind = np.array(list(POPULATIONS), object)[truth]

    def take(self, share, name, among=tuple(POPULATIONS)):
        rows = (self.rng.random(len(self.kind)) < share) & np.isin(self.kind, among)
        self.kind[rows] = name
        return rows

    def spread(self, rows, sd):
        return self.rng.lognormal(0, sd, (rows.sum(), 1))

    def unstain(self, rows):
        self.table.loc[rows, STAINS] = self.rng.normal(0, 60, (rows.sum(), len(STAINS)))

    def debris(self, share=0.2):
        rows = self.take(share, "debris")
        self.table.loc[rows, SCATTER] = [7000, 6000, 2500] * self.spread(rows, 0.3)
        self.unstain(rows)

    def platelets(self):
        rows = self.take(0.2, "debris")
        self.table.loc[rows, SCATTER] = [12_000, 10_000, 4000] * self.spread(rows, 0.2)
        self.table.loc[rows, ["SSC-A"]] *= self.spread(rows, 0.3)
        self.unstain(rows)

    def dead(self, share=0.1, among=tuple(POPULATIONS)):
        rows = self.take(share, "dead", among)
        self.table.loc[rows, PULSE] *= 0.75
        self.table.loc[rows, ["Zombie"]] = 15_000 * self.spread(rows, 0.35)

    def doublets(self, share=0.05):
        rows = self.take(share, "doublet")
        partners = self.table.sample(rows.sum(), random_state=self.rng) * [1, 0.1, *[1] * 13]
        self.table.loc[rows] += partners.to_numpy()

    def junk(self):
        self.doublets(), self.dead(), self.debris()

    def small_t_cells(self):
        self.table.loc[self.take(0.3, "small", ["CD4 T", "CD8 T"]), SCATTER] *= 0.35

    def tumour(self, size=5):
        """Leave the blood unstained, beside far larger cells."""
        self.unstain(np.ones(len(self.kind), bool))
        rows = self.take(0.5, "tumour")
        self.table.loc[rows, SCATTER] = np.array([70e3, 60e3, 40e3]) * size * self.spread(rows, 0.2)
        self.table.loc[rows, ["SSC-A"]] *= self.spread(rows, 0.2)
        self.table.loc[rows, ["CD34"]] = 6000 * self.spread(rows, 0.3)
        self.table[SCATTER] /= size

    def spill(self, fraction, spread=0):
        amount = self.table["CD19"].clip(lower=0)
        self.table["Zombie"] += fraction * amount + spread * np.sqrt(amount) * self.rng.normal(
            size=len(amount)
        )

    def dump(self, level, rows=None):
        rows = self.kind == "B" if rows is None else rows
        self.table.loc[rows, ["Zombie"]] += level * self.spread(rows, 0.25)

    def dead_only(self, fraction=0):
        """Put a marker on the dead cells alone: Annexin V, or the dye's own spillover."""
        rows = self.kind == "dead"
        self.table.loc[rows, ["CD34"]] = 30_000 * self.spread(rows, 0.4)
        if fraction:
            self.table["CD34"] = fraction * self.table["Zombie"] + self.rng.normal(0, 60, len(rows))

    def blasts(self):
        rows = self.take(0.09, "blast", ["CD4 T"])
        self.unstain(rows)
        self.table.loc[rows, ["CD34"]] = 6000 * self.spread(rows, 0.3)
        self.table.loc[rows, "FSC-A"] *= 1.4

    def glow(self, *levels):
        rows = self.kind == "monocyte"
        self.table.loc[rows, ["Zombie"]] = levels[self.number % 2] * self.spread(rows, 0.25)

    def granulocytes(self, size):
        rows = self.take(0.7, "granulocyte")
        self.unstain(rows)
        self.table.loc[rows, PULSE] = np.array([70e3, 52e3]) * size * self.spread(rows, 0.12)
        self.table.loc[rows, ["SSC-A"]] = 200e3 * self.spread(rows, 0.2)
        self.table.loc[rows, ["Zombie"]] = 1200 * self.spread(rows, 0.3)

    def saturate(self, *shares):
        self.table.loc[self.take(shares[self.number % 2], "bright"), "CD34"] = 1e6

    def gain(self, columns, *factors):
        self.table[columns] *= factors[self.number % len(factors)]


def study(change, n_samples=4, scale=lambda table: table, **options):
    samples = [Sample(number) for number in range(n_samples)]
    for sample in samples:
        change(sample)
    table = scale(pd.concat([sample.table for sample in samples], ignore_index=True).clip(upper=262_143))
    cells = AnnData(table.astype(np.float32).rename(index=str))
    cells.obs["sample"] = pd.Categorical(np.repeat([f"s{number}" for number in range(n_samples)], 3000))
    cells.obs["kind"] = np.concatenate([sample.kind for sample in samples])
    ck.pp.arcsinh(cells)
    ck.pp.quality_control(cells, flowcut=False, **options)
    return cells


def assert_cleaned(cells, lost=0.02, removed=0.9):
    shares = (~cells.obs["qc_pass"]).groupby(cells.obs["kind"], observed=True).mean()
    assert (shares.drop(JUNK, errors="ignore") <= lost).all(), shares
    assert (shares[shares.index.isin(JUNK)] >= removed).all(), shares


CASES = {
    "clean": lambda s: None,
    "saturated marker": lambda s: s.saturate(0.045, 0.06),
    "glowing monocytes": lambda s: s.glow(800, 1500),
    "monocytes that glow in one group": lambda s: s.glow(300, 3000),
    "glowing monocytes and dead cells": lambda s: (s.glow(800, 1500), s.dead()),
    "small T cells": lambda s: s.small_t_cells(),
    "small T cells and debris": lambda s: (s.small_t_cells(), s.debris()),
    "blasts": lambda s: s.blasts(),
    "blasts and doublets": lambda s: (s.blasts(), s.doublets()),
    "whole blood": lambda s: (s.granulocytes(1.4), s.dead(), s.debris(0.5)),
    "shrunken granulocytes": lambda s: (s.granulocytes(0.8), s.dead(), s.debris(0.5)),
    "granulocytes off the scale": lambda s: s.granulocytes(3.5),
    "mostly debris": lambda s: s.debris(0.85),
    "few against many dead": lambda s: s.dead([0.02, 0.6][s.number % 2]),
    "a killed control": lambda s: s.dead(0.05 if s.number else 1),
    "brighter dye": lambda s: (s.dead(), s.gain("Zombie", 1, 4)),
    "drifting scatter": lambda s: (s.debris(), s.dead(), s.gain(SCATTER, 0.7, 1, 1.2)),
    "drifting area": lambda s: (s.doublets(), s.gain("FSC-H", 0.8, 1.1)),
    "unstained cells beside a tumour": lambda s: (s.debris(), s.tumour()),
    "compact debris far below lymphocytes": lambda s: s.platelets(),
    "spillover into the dye": lambda s: (s.dead(), s.spill(0.5)),
    "spillover and no dead cells": lambda s: s.spill(2),
    "spillover on one day": lambda s: (s.dead(), s.spill(0.5 * (s.number % 2))),
    "spread into the dye": lambda s: (s.dead(), s.spill(0, 25)),
    "over-compensated dye": lambda s: (s.dead(), s.spill(-0.3)),
    "B cells in a dump channel": lambda s: (s.dead(), s.dump(3000)),
    "cells that glow and have no marker": lambda s: (
        s.dead(),
        s.dump(2500, s.take(0.3, "glowing", ["CD4 T"])),
    ),
    "Annexin V": lambda s: (s.dead(), s.dead_only()),
    "the dye spills into a marker": lambda s: (s.dead(), s.dead_only(0.3)),
    "a kind of cell that died whole": lambda s: (s.dead(), s.dead(1, ["B"])),
    "two instruments": lambda s: (s.junk(), s.gain(SCATTER, 1, 0.15)),
    "two scalings of the area": lambda s: (s.junk(), s.gain("FSC-H", 1, 0.5)),
    "two gains of the dye": lambda s: (s.junk(), s.gain("Zombie", 1, 0.03)),
    "a tube of debris": lambda s: s.debris(0.1 if s.number else 1),
}


@pytest.mark.parametrize("case", CASES)
def test_junk_goes_and_every_kind_of_cell_stays(case):
    assert_cleaned(study(CASES[case]))


@pytest.mark.parametrize(
    "scale",
    [
        lambda table: table.assign(
            **{"FSC-W": table["FSC-H"], "FSC-H": 65e3 * table["FSC-A"] / table["FSC-H"]}
        ),
        lambda table: table.drop(columns="SSC-A"),
        lambda table: np.arcsinh(table / 1000),
    ],
    ids=["height and width swapped", "no side scatter", "all on a scale"],
)
def test_other_exports_are_cleaned_too(scale):
    assert_cleaned(study(Sample.junk, scale=scale), removed=0.85)


def test_dumped_cells_as_bright_as_the_dead_stay_with_the_dead_of_their_kind():
    assert_cleaned(study(lambda s: (s.dead(), s.dump(15_000))), removed=0.85)


def test_the_debris_of_the_demo_goes(tmp_path):
    cells = ck.datasets.simulate(tmp_path, n_samples=2, n_cells=4000)
    ck.pp.quality_control(cells, filters="debris", flowcut=False)
    assert (cells.obs["qc_debris"] == (cells.obs["artefact"] == "debris")).mean() > 0.998


def test_gain_changes_nothing():
    plain, bright = study(Sample.junk), study(Sample.junk, scale=lambda table: 16 * table)
    assert (plain.obs["qc_pass"] == bright.obs["qc_pass"]).all()


def test_a_file_that_lacks_the_dye_keeps_its_cells():
    cells = study(lambda s: (s.dead(), s.gain("Zombie", 1, 1, 1, np.nan)))
    assert cells.obs["qc_pass"][cells.obs["sample"] == "s3"].all()
    assert_cleaned(cells[cells.obs["sample"] != "s3"])


def test_mass_cuts_follow_each_samples_dna():
    rng, kind = np.random.default_rng(0), np.resize(["cell"] * 7 + ["debris"] * 2 + ["dead"], 6000)
    dna = np.where(kind == "debris", 20, 600) * rng.lognormal(0, 0.2, 6000) * np.repeat([0.3, 1, 3], 2000)
    means = {"Ir191Di": dna, "Ir193Di": 1.7 * dna, "Pt195Di": np.where(kind == "dead", 1500, 8)}
    means |= {f"Nd{mass}Di": 100 * rng.integers(2, size=6000) for mass in range(142, 147)}
    table = pd.DataFrame({name: rng.poisson(mean) for name, mean in means.items()}, dtype=np.float32)
    cells = AnnData(table.rename(index=str))
    cells.obs["sample"], cells.obs["kind"] = pd.Categorical(np.repeat(["a", "b", "c"], 2000)), kind
    ck.pp.arcsinh(cells)
    ck.pp.quality_control(cells, viability="Pt195Di", flowcut=False)
    assert_cleaned(cells, 0, 0.99)


@pytest.fixture(scope="module")
def sheet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cohort")
    write_cohort(folder, SCENARIOS["all at once"], 0, n_samples=8, n_cells=1000)
    return folder / "samples.csv"


@pytest.fixture
def cells(sheet):
    cells = ck.io.read_study(sheet)
    for step in ck.pp.compensate, ck.pp.arcsinh, ck.pp.quality_control:
        step(cells)
    return cells


def test_files_cleaned_one_at_a_time_agree_with_the_study_in_memory(tmp_path):
    write_cohort(tmp_path, (Tube(), Tube(dead=0.3)), 0, n_samples=2, n_cells=35_000)
    cells, plan = ck.io.read_study(tmp_path / "samples.csv"), plan_study(tmp_path / "samples.csv")
    ck.pp.arcsinh(cells)
    ck.pp.quality_control(cells, flowcut=False)
    preparation = choose_preparation(probe := plan.probe())
    cuts, summaries, reasons = pickle.loads(pickle.dumps(learn_cuts(probe))), [], []
    assert probe.n_obs < cells.n_obs and cuts.to_json() == learn_cuts(cells).to_json()
    for sample in "s00", "s01":
        prepare(file := plan.read(sample), preparation)
        ck.pp.quality_control(file, cuts=cuts.of_sample(sample), flowcut=False)
        summaries.append(ck.get.quality_summary(file))
        reasons += file.obs["qc_reason"].cat.codes.tolist()
    assert reasons == cells.obs["qc_reason"].cat.codes.tolist()
    ck.pp.store_quality(empty := AnnData(), summaries)
    assert ck.get.cleaning_gates(empty) == ck.get.cleaning_gates(cells)


def test_the_cuts_are_gates_that_can_be_changed_and_applied_again(cells, tmp_path):
    gates, before = ck.get.cleaning_gates(cells), cells.obs["qc_reason"].copy()
    assert list(gates)[-3:] == ["Cells", "Singlets", "Live"]
    ck.tl.gate(cells, gates)
    counts = ck.get.gate_counts(cells)
    assert counts["count"][counts["population"] == "Live"].sum() == cells.obs["qc_pass"].sum()

    ck.io.write_gates(gates, tmp_path / "cuts.json")
    ck.pp.quality_control(cells, cuts=ck.io.read_gates(tmp_path / "cuts.json"))
    assert cells.obs["qc_reason"].equals(before)

    gates.adjust("Cells", "s01", Range("FSC-A", 0))
    gates.add("T cells", Range("CD3", 2), "Live")
    ck.pp.quality_control(cells, cuts=gates)
    found = cells.obs["qc_debris"].groupby(cells.obs["sample"], observed=True).any()
    assert list(found.index[~found]) == ["s01"]
    assert cells.to_df()["CD3"][cells.obs["qc_pass"]].min() >= 2
    assert (cells.obs["qc_reason"] == "gate").any() and ck.get.cleaning_gates(cells) == gates
    assert ck.pl.event_filters(cells, "s00").axes[-1].get_title().startswith("Events outside your gates")


def test_gates_that_cannot_clean_are_refused(cells):
    gates = ck.get.cleaning_gates(cells)
    with pytest.raises(ck.InputError, match="the gates decide"):
        ck.pp.quality_control(cells, cuts=gates, cutoffs={"dead": 900})
    with pytest.raises(ck.InputError, match="numbers as cutoffs="):
        ck.pp.quality_control(cells, cuts={"dead": 900})
    gates.add("T", Range("CD3", 2), "Live")
    gates.add("B", Range("CD19", 2), "Live")
    with pytest.raises(ck.InputError, match="side by side"):
        ck.pp.quality_control(cells, cuts=gates)


def test_the_figure_runs_from_the_cleanest_sample_to_the_dirtiest(cells):
    kept = cells.obs["qc_pass"].groupby(cells.obs["sample"], observed=True).mean()
    panels, n_gates = ck.pl.cleaning_gates(cells, max_samples=2).axes, len(ck.get.cleaning_gates(cells))
    assert [panel.get_title() for panel in panels[::n_gates]] == ["All samples", kept.idxmax(), kept.idxmin()]
    with pytest.raises(ck.InputError, match="before removing any"):
        ck.pl.cleaning_gates(cells[cells.obs["qc_pass"]].copy())


def test_uneven_removal_is_put_into_words(cells):
    names = list(cells.obs["sample"].cat.categories)
    sentence = uneven_removal(cells, {"fresh": names[::2], "thawed": names[1::2]})
    assert "debris, " in sentence and "dead cells, " in sentence and "in thawed against" in sentence
    assert uneven_removal(cells, {"early": names[:4], "late": names[4:]}) == ""
    assert uneven_removal(AnnData(), {"early": names[:4], "late": names[4:]}) == ""


@pytest.mark.parametrize(
    ("name", "least"), [("activation_mouse", 0.85), ("lyoplate_dc_mono_nk", 0.7), ("flowsom_mouse", 0.5)]
)
def test_the_authors_gates_are_matched(shared, name, least):
    obs = labelled(name)
    removed = (~obs["qc_pass"]).groupby([obs["clean"], obs["sample"]], observed=True).mean()
    assert removed[False].min() > least and removed[True].max() < 0.05
    assert np.ptp((obs["qc_reason"] == "debris").groupby(obs["sample"], observed=True).mean()) < 0.06
