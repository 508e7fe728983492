import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy.stats import gaussian_kde

import cytokit as ck
from cytokit.methods.blocks.density import silverman
from tests.planted import planted_cells


@pytest.fixture
def cells():
    return planted_cells(500, 12)


def shift(cells, rows, marker, amount):
    cells.X[np.asarray(rows), cells.var_names.get_loc(marker)] += amount


@pytest.mark.parametrize("seed", range(3))
def test_a_clean_cohort_has_no_flags(seed):
    table = ck.get.sample_quality(planted_cells(200, 30, seed))
    assert not table["flagged"].any() and (table["reason"] == "").all()


def test_a_shift_is_flagged_by_name_and_direction(cells):
    shift(cells, cells.obs["sample"] == "s3", "CD14/VIVID", -0.6)
    table = ck.get.sample_quality(cells)
    assert list(table.index[table["flagged"]]) == ["s3"]
    reason, medians = (
        table.loc["s3", "reason"],
        cells.to_df()["CD14/VIVID"].groupby(cells.obs["sample"].array, observed=True).median(),
    )
    assert reason.startswith("CD14/VIVID is dimmer than in the other samples: the median of")
    assert reason.endswith(f"is {medians['s3']:.2f}, against {medians.median():.2f}.")
    assert ck.get.marker_shifts(cells).loc["s3", "CD14/VIVID"] == -table.loc["s3", "worst_score"]
    flags, *_, shifts, _ = ck.pl.sample_quality(cells, max_samples=5).axes
    assert flags.get_yticklabels()[0].get_text() == "s3"
    assert shifts.collections[0].get_offsets().tolist() == [[4, 0]]


def test_samples_are_compared_with_those_like_them(cells):
    shift(cells, (cells.obs["condition"] == "treated") | (cells.obs["sample"] == "s0"), "CD56", 2)
    table = ck.get.sample_quality(cells, groupby="condition")
    assert list(table.index[table["flagged"]]) == ["s0"]
    with pytest.raises(ck.InputError, match="one value per sample"):
        ck.get.sample_quality(cells, groupby="truth")


def test_few_cells_and_a_full_margin_are_flagged(cells):
    cells.X += 2  # light, unlike ion counts, does not pile up at zero
    cells.X[1000:1100, 0] = 11
    cells = cells[:-390].copy()
    ck.pp.quality_control(cells)
    reasons = ck.get.sample_quality(cells)["reason"]
    assert reasons["s11"] == "Only 110 good cells; a typical sample has 500."
    assert "20% of its events are off scale, chiefly in CD3; a typical sample has 0%" in reasons["s2"]


def test_few_cells_are_judged_in_absolute_numbers_too():
    sizes = [105, 146, 700, 1984, 3000, 3500, 3400, 8800, 10_000, 12_000, 13_000, 11_000]
    cells = planted_cells(100, 12)
    cells.obs["supercell_size"] = np.repeat(sizes, 100) / 100
    table = ck.get.sample_quality(cells)
    assert list(table["n_kept"][table["few_cells"]]) == [105, 146, 700]
    assert table.loc["s0", "reason"].startswith("Only 105 good cells; a typical sample has 3,450.")


def test_three_samples_are_too_few_to_compare():
    cells = planted_cells(n_samples=3)
    shift(cells, cells.obs["sample"] == "s0", "CD3", 3)
    assert not ck.get.sample_quality(cells)["flagged"].any()
    assert len(ck.pl.sample_quality(cells).axes) == 3


def test_files_checked_one_at_a_time_give_the_same_answers_without_the_cells(cells):
    shift(cells, cells.obs["sample"] == "s3", "CD3", 1)
    files = [cells[cells.obs["sample"] == name].copy() for name in cells.obs["sample"].cat.categories]
    summaries = [ck.get.quality_summary(ck.pp.quality_control(file, copy=True)) for file in files]
    supercells = AnnData(obs=cells.obs[::500])
    ck.pp.store_quality(supercells, summaries)
    ck.pp.quality_control(cells)
    for table in ck.get.sample_quality, ck.get.marker_shifts, ck.get.event_filters, ck.get.flowcut:
        assert table(supercells).to_csv() == table(cells).to_csv()
    assert "1 of 12" in ck.pl.sample_quality(supercells, groupby="batch").get_suptitle()
    with pytest.raises(ck.InputError, match="Several summaries are of sample 's0'"):
        ck.pp.store_quality(supercells, summaries[:1] * 2)


def test_supercells_count_by_their_size(cells):
    cells.obs["supercell_size"] = np.where(cells.obs["sample"] == "s5", 1, 20)
    table = ck.get.sample_quality(cells)
    assert table.loc["s0", "n_kept"] == 10_000 and list(table.index[table["few_cells"]]) == ["s5"]


def test_wells_as_people_type_them(cells):
    wells = ["A1", "a02", " A 3", "A-4", "B01", "B2", "B3", "B4", "H12", "C:2", "C003", None]
    cells.obs["Well ID"] = np.repeat(np.array(wells, object), 500)
    table = ck.get.plate(cells)
    in_order = table.loc[[f"s{number}" for number in range(11)]]
    assert list(in_order["row"]) == [1, 1, 1, 1, 2, 2, 2, 2, 8, 3, 3]
    assert list(in_order["column"]) == [1, 2, 3, 4, 1, 2, 3, 4, 12, 2, 3]
    for color in "n_kept", "CD3", "condition", "flagged":
        ax = plt.subplots()[1]
        assert ck.pl.plate(cells, color, ax=ax) is ax
        assert ax.collections[1].get_offsets().tolist() == table[["column", "row"]].to_numpy().tolist()


def test_unclear_wells_are_refused(cells):
    with pytest.raises(ck.InputError, match="No sample has a known well"):
        ck.get.plate(cells)
    with pytest.raises(ck.InputError, match="cannot be read as wells"):
        ck.get.plate(cells, well_key="condition")
    cells.obs["well"] = pd.Categorical(np.repeat([f"A{n % 6 + 1}" for n in range(12)], 500))
    with pytest.raises(ck.InputError, match="share wells"):
        ck.get.plate(cells)
    assert [panel.get_title() for panel in ck.pl.plate(cells, plate_key="batch").axes[:2]] == ["A", "B"]


@pytest.mark.parametrize(("name", "well"), [("attune_nxt_g11", [7, 11]), ("bd_lsrii_peacoqc_111", [6, 9])])
def test_wells_from_keywords(shared, name, well):
    table = ck.get.plate(ck.io.read_fcs(shared / f"fcs/files/{name}.fcs"))
    assert table[["row", "column"]].to_numpy().tolist() == [well]


def test_curves_are_kernel_densities_of_the_cells_that_rows_stand_for():
    rng = np.random.default_rng(0)
    values, sizes = rng.gamma(4, size=(600, 2)).astype(np.float32), rng.integers(1, 4, 600)
    values[0, 0], values[:, 1] = np.nan, np.nan
    supercells = AnnData(values, {"supercell_size": sizes})
    curves = ck.get.marker_densities(supercells).droplevel("sample")
    cells = values[1:, 0].repeat(sizes[1:])
    expected = gaussian_kde(cells, silverman(cells) / cells.std())(curves.loc["0", "value"])
    np.testing.assert_allclose(curves.loc["0", "density"], expected, atol=0.01 * expected.max())
    assert curves.loc["1", "density"].isna().all()
