import numpy as np
import pandas as pd
import pytest
from scipy.optimize import nnls

import cytokit as ck
from benchmarks.speed._race import Size
from benchmarks.speed.mass import matrix as planted_matrix
from cytokit._vocabulary.isotopes import isotope
from cytokit.methods.mass.nnls import NonNegativeSolver
from tests import mass_runs as runs


@pytest.fixture
def catalyst(shared):
    return shared / "reference/catalyst"


@pytest.mark.parametrize(
    ("name", "mass"),
    [
        ("Nd142Di", 142), ("(Pd102)Di", 102), ("CD123(Eu151)Dd", 151), ("89Y_CD45", 89), ("Y89Di", 89),
        ("Nd(141.907)-Dual", 142), ("Cd111Di", 111), ("CD111", None), ("pY142", None), ("Time", None),
        ("CD3(110:114)Dd", None), ("Cd(110,111,112,114)", None), ("BV421-A", None), ("Y585-A", None),
    ],
)  # fmt: skip
def test_masses_are_read_from_names(name, mass):
    assert getattr(isotope(name), "mass", None) == mass


def test_pooled_beads_give_catalysts_matrix(catalyst):
    expected = pd.read_csv(catalyst / "expected/spillover.csv", index_col=0)
    pd.testing.assert_frame_equal(
        ck.pp.estimate_spillover(catalyst / "ss_exp.fcs"), expected, atol=1e-9, check_dtype=False
    )


def test_a_pool_of_many_metals_gives_its_planted_spill():
    truth = planted_matrix(Size(10_000, 1))
    rng = np.random.default_rng(0)
    means = truth.to_numpy()[rng.integers(len(truth), size=10_000)] * rng.lognormal(7, 0.4, (10_000, 1)) + 0.3
    beads = runs.as_cells(a=pd.DataFrame(rng.poisson(means).astype(np.float32), columns=truth.columns))
    pd.testing.assert_frame_equal(ck.pp.estimate_spillover(beads), truth, atol=0.003)


def test_stained_cells_are_refused_as_beads(catalyst):
    with pytest.raises(ck.InputError, match="not pooled single-metal beads"):
        ck.pp.estimate_spillover(catalyst / "mp_cells.fcs")


@pytest.mark.parametrize("spill", [0.03, 0.9])
def test_the_solver_agrees_with_scipy(spill):
    rng = np.random.default_rng(0)
    matrix = np.maximum(np.eye(12), rng.uniform(0, spill, (12, 12)) * (rng.random((12, 12)) < 0.5))
    events = (rng.lognormal(2, 3, (150, 12)) * (rng.random((150, 12)) < 0.5) - 0.5).astype(np.float32)
    expected = np.array([nnls(matrix.T, event)[0] for event in events])
    events[7, 3], expected[7] = np.nan, np.nan
    np.testing.assert_allclose(NonNegativeSolver(matrix)(events), expected, rtol=1e-5, atol=1e-3)


def test_mass_data_are_compensated_as_catalyst_does_without_negative_values(catalyst):
    cells, matrix = ck.io.read_fcs(catalyst / "mp_cells.fcs"), catalyst / "expected/spillover.csv"
    ck.pp.compensate(cells, matrix)
    expected = pd.read_parquet(catalyst / "expected/mp_cells_nnls.parquet")
    np.testing.assert_allclose(cells.X, expected, rtol=1e-6, atol=1e-4)
    assert cells.X.min() == 0
    ck.pp.compensate(cells, matrix, method="inverse")
    assert np.mean(cells.X < 0) > 0.2


def test_a_matrix_is_fitted_to_another_panel_by_mass(caplog):
    names = ["Nd142Di", "Nd143Di", "Nd150Di", "Gd158Di"]
    matrix = pd.DataFrame([[1, 0.02, 0.01, 0.03], [0.01, 1, 0, 0], [0.5, 0, 1, 0]], names[:3], names)
    # Gd158 is gone, Sm150 stands in for Nd150, and Sm149 is new.
    counts = pd.DataFrame([[7, 10, 1000, 20, 5]], columns=["Time", "Sm150Di", "142Nd", "Nd143Di", "Sm149Di"])
    ck.pp.compensate(cells := runs.as_cells(a=counts.astype(np.float32)), matrix)
    np.testing.assert_allclose(cells.X[0], [7, 0, 1000, 0, 5], atol=1e-3)
    assert "lacks 'Sm150Di', 'Sm149Di'" in caplog.text
    assert ck.pl.spillover(matrix).images[0].get_array().shape == (3, 4)
    matrix.iloc[0, 1] = 12
    with pytest.raises(ck.InputError, match="12 from 'Nd142Di' into 'Nd143Di'"):
        ck.pp.compensate(cells, matrix)
