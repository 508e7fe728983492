import numpy as np
import pandas as pd
import pytest
from scipy.optimize import nnls

import cytokit as ck
from cytokit._vocabulary.isotopes import isotope
from cytokit.methods.mass.nnls import NonNegativeSolver
from cytokit.pp._pooled_beads import are_pooled_beads, spillover_from_pooled_beads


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
    beads = ck.io.read_fcs(catalyst / "ss_exp.fcs")
    expected = pd.read_csv(catalyst / "expected/spillover.csv", index_col=0)
    assert are_pooled_beads(beads)
    pd.testing.assert_frame_equal(spillover_from_pooled_beads(beads), expected, atol=1e-9, check_dtype=False)


def test_stained_cells_are_refused_as_beads(catalyst):
    with pytest.raises(ck.InputError, match="not pooled single-metal beads"):
        spillover_from_pooled_beads(ck.io.read_fcs(catalyst / "mp_cells.fcs"))


@pytest.mark.parametrize("spill", [0.03, 0.9])
def test_the_solver_agrees_with_scipy(spill):
    rng = np.random.default_rng(0)
    matrix = np.maximum(np.eye(12), rng.uniform(0, spill, (12, 12)) * (rng.random((12, 12)) < 0.5))
    events = (rng.lognormal(2, 3, (150, 12)) * (rng.random((150, 12)) < 0.5) - 0.5).astype(np.float32)
    expected = np.array([nnls(matrix.T, event)[0] for event in events])
    events[7, 3], expected[7] = np.nan, np.nan
    np.testing.assert_allclose(NonNegativeSolver(matrix)(events), expected, rtol=1e-5, atol=1e-3)
