import numpy as np
import pandas as pd
import pytest

import cytokit as ck
from benchmarks.mass import SCHEMES, against_catalyst, yield_and_error
from cytokit._formats.barcode_key import read_barcode_key
from tests import mass_runs as runs

KEY = runs.barcode_key()


def pool(key=KEY, n=5000, **options):
    counts, truth = runs.barcoded(key, n, **options)
    return runs.as_cells(a=pd.DataFrame(counts, columns=key.columns)), truth


@pytest.mark.parametrize("name", ["sample_ff", "ss_exp"])
def test_catalysts_method_is_equal_event_for_event(shared, name):
    folder = shared / "reference/catalyst"
    cells, cutoffs = ck.io.read_fcs(folder / f"{name}.fcs"), folder / f"expected/{name}_cutoffs.csv"
    expected, masses = (
        pd.read_parquet(folder / f"expected/{name}_debarcoded.parquet"),
        pd.read_csv(cutoffs)["id"],
    )
    key = folder / "sample_key.csv" if name == "sample_ff" else pd.DataFrame(np.eye(36), [*masses], [*masses])
    for options in {"cutoffs": cutoffs}, {"method": "catalyst"}:
        ck.pp.debarcode(cells, key, **options)
        assert list(cells.obs["barcode"].astype(object).fillna("0")) == list(expected["final"])
    np.testing.assert_allclose(ck.get.barcodes(cells)["cutoff"], pd.read_csv(cutoffs)["cutoff"], atol=1e-4)


def test_the_default_finds_catalysts_events(shared):
    found, agreeing, _ = against_catalyst()
    assert found > 0.95 and agreeing > 0.999


@pytest.mark.parametrize("scheme", SCHEMES)
def test_the_default_does_better_with_doublets_and_a_dim_channel(scheme):
    ours, theirs = (
        yield_and_error(SCHEMES[scheme], method, dim=0.07, rng=7) for method in ("mixture", "catalyst")
    )
    assert ours[0] > theirs[0] and ours[1] <= theirs[1]


def test_masses_are_matched_whatever_their_order():
    cells, truth = pool()
    ck.pp.debarcode(cells, KEY.iloc[:, [3, 4, 5, 0, 1, 2]])
    assert np.mean((cells.obs["barcode"].cat.codes == truth)[truth >= 0]) > 0.99


def test_a_faintly_stained_sample_keeps_its_cells():
    cells, truth = pool(n=10_000)
    cells.X[truth == 4] = np.random.default_rng(0).binomial(cells.X[truth == 4].astype(int), 0.08)
    ck.pp.debarcode(cells, KEY)
    assert np.mean(cells.obs["barcode"][truth == 4] == "S05") > 0.9


def test_unused_codes_estimate_the_error_and_expose_a_short_key(caplog):
    cells, truth = pool(KEY[:15], 20_000)
    strays, _ = runs.barcoded(KEY, 400, doublets=0, debris=0, rng=1)
    cells.X[:400] = strays
    ck.pp.debarcode(cells, KEY[:15])
    table = ck.get.barcodes(cells)
    assert (table["error"] * table["n_cells"]).sum() == pytest.approx(
        cells.obs["barcode"][:400].count(), rel=0.4
    )
    assert "key lacks" not in caplog.text
    ck.pp.debarcode(cells, KEY[:5])
    assert "key lacks" in caplog.text and cells.obs["barcode"][400:][truth[400:] >= 5].isna().all()
    bars = ck.pl.barcodes(cells).axes[0].patches
    assert [bar.get_width() for bar in bars] == list(cells.obs["barcode"].value_counts(sort=False))


def test_cd45_barcodes_are_no_markers_and_beads_get_no_sample():
    key = runs.barcode_key(runs.CD45, (1, 2))
    counts, truth = runs.acquisition(5000, beads="eq6", key=key)
    ck.pp.normalize_beads(cells := runs.as_cells(a=counts))
    ck.pp.debarcode(cells, key)
    assert cells.obs["barcode"][truth == runs.BEAD].isna().all()
    assert (cells.var.set_index("channel")["role"][runs.CD45] == "other").all()


@pytest.mark.parametrize("method", ["mixture", "catalyst"])
def test_few_events_and_missing_values_are_survived(method):
    cells, truth = pool(n=2000, doublets=0, debris=0)
    cells.X[0, 2] = np.nan
    for n in 1, 8, 40, 2000:
        found = ck.pp.debarcode(cells[:n], KEY, method=method, copy=True).obs["barcode"].cat.codes.to_numpy()
        assert found[0] == -1 and (found == truth[:n])[found >= 0].all()
    assert np.mean(found >= 0) > 0.95


@pytest.mark.parametrize(
    "text",
    [
        '"","102","104","105"\n"a",1,1,0\n"b",0,1,1\n',
        "Run 7\n\nSample;Pd102Di;104Pd;(Pd105)Di;donor\na;x;X;;p\n\nb;;x;x;q\n;x;;x;\n",
        "X102\tX104\tX105\na\tTRUE\tTRUE\tFALSE\nb\tFALSE\tTRUE\tTRUE\n",
        "code,BC102,BC104,PD105,sample_id\n1,+,+,-,a\n2,-,+,+,b\n3,+,-,+,unused\n",
        "mass,a,b\n102,1,0\n104,1,1\n105,0,1\n",
        'sample,metals\na,"102, 104"\nb,104Pd + 105Pd\n',
        "sample,first,second\na,Pd102,Pd104\nb,Pd105,Pd104\n",
    ],
)
def test_keys_are_read_as_people_save_them(tmp_path, text):
    (tmp_path / "key.csv").write_text(text)
    expected = {102: {"a": True, "b": False}, 104: {"a": True, "b": True}, 105: {"a": False, "b": True}}
    assert read_barcode_key(tmp_path / "key.csv").codes.to_dict() == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("s,102,104\na,1,0\nb,1,0", "one code to several samples: 'a', 'b'"),
        ("s,102,104\na,1,0\na,0,1", "sample 'a' twice"),
        ("s,102,Pd102\na,1,0\nb,0,1", "mass '102' twice"),
        ("s,102,104\na,1,0\nb,0,0", "no positive mass for 'b'"),
        ("s,102,104\na,1,0\nb,2,1", "line 3, column '102'"),
        ("s,102,113\na,1,0\nb,0,1", "113, but no channel"),
        ("s,102,104,1O5\na,1,1,0\nb,0,1,1", "1O5, but no channel"),
        ("file,condition\na.fcs,x\nb.fcs,z", "a column of 1 and 0"),
    ],
)
def test_a_faulty_key_is_refused_by_name(tmp_path, text, message):
    (tmp_path / "key.csv").write_text(text)
    with pytest.raises(ck.InputError, match=message):
        ck.pp.debarcode(pool(n=50)[0], tmp_path / "key.csv")
