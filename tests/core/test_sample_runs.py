import numpy as np
import pandas as pd
from anndata import AnnData
from hypothesis import given
from hypothesis import strategies as st

from cytokit._core import adapter


@given(st.lists(st.integers(-1, 4), max_size=30), st.booleans())
def test_group_rows_finds_each_label_in_any_order(codes, adjacent):
    codes = np.array(sorted(codes, reverse=True) if adjacent else codes, int)
    groups = adapter.group_rows(pd.Categorical.from_codes(codes, list("abcde")))
    expected = [
        ("abcde"[code], np.flatnonzero(codes == code).tolist()) for code in np.unique(codes[codes >= 0])
    ]
    assert [(name, np.arange(len(codes))[rows].tolist()) for name, rows in groups.items()] == expected


@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from([1.0, 2.0, np.nan])), min_size=1, max_size=8)
)
def test_sample_table_keeps_the_columns_with_one_value_a_sample(rows):
    obs = pd.DataFrame(rows, [str(at) for at in range(len(rows))], ["sample", "value"])
    obs = obs.assign(**{kind: obs["value"].astype(kind) for kind in ("category", "Int64", "object")})
    table, groups = adapter.sample_table(AnnData(obs=obs)), obs.groupby("sample")["value"]
    if (groups.nunique(dropna=False) == 1).all():
        assert table.columns.tolist() == ["value", "category", "Int64", "object"]
        np.testing.assert_array_equal(table["value"], groups.first())
    else:
        assert table.columns.empty
