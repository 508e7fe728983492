import cytokit as ck
from cytokit._core import provenance
from cytokit.workflow._report.methods import citations, methods_paragraph


def paragraph(cells):
    return methods_paragraph(provenance.steps(cells), cells)


def test_the_paragraph_says_which_matrix_was_used(simulated):
    cells = ck.io.read_fcs(next((simulated[0] / "fcs").iterdir()))
    ck.pp.compensate(cells)
    assert "file's own matrix" in paragraph(cells)
    ck.pp.compensate(cells, ck.get.spillover(cells))
    assert "the given matrix" in paragraph(cells)


def test_flowcut_is_named_only_where_it_checked_a_clock(shared, simulated):
    for study, is_checked in (shared / "data/krieg_pd1", False), (simulated[0], True):
        cells = ck.pp.arcsinh(ck.io.read_study(study / "samples.csv"), copy=True)
        ck.pp.quality_control(cells)
        assert (
            ("flowCut" in paragraph(cells)) == is_checked == bool(citations(provenance.steps(cells), cells))
        )
        assert ("in 8 of 8 samples" if is_checked else " of 30 samples") in paragraph(cells)
