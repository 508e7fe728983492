import cytokit as ck
from cytokit._core import provenance
from cytokit.workflow._methods_text import methods_paragraph


def test_the_paragraph_says_which_matrix_was_used(simulated):
    cells = ck.io.read_fcs(next((simulated[0] / "fcs").iterdir()))
    ck.pp.compensate(cells)
    assert "its own spillover" in methods_paragraph(provenance.steps(cells))
    ck.pp.compensate(cells, ck.get.spillover(cells))
    assert "a supplied spillover" in methods_paragraph(provenance.steps(cells))
