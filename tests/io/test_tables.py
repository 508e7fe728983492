import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest

import cytokit as ck
from cytokit._formats import tables as _tables
from cytokit._formats.tables import as_numbers, read_table, require_numbers

CLEAN = "file,sample,site\na.fcs,007,Zürich\nb.fcs,010,Köln\n"
CELLS = [["a.fcs", "007", "Zürich"], ["b.fcs", "010", "Köln"]]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace(",", ";").replace("\n", "\r\n").encode("cp1252"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace(",", " , ").encode(),
        CLEAN.replace("\n", ",,\n,,,,\n").encode(),
        ("sep=;\n" + CLEAN.replace(",", ";")).encode(),
        ("Study 4, second run\n\n" + CLEAN).encode(),
        ("Samples,,\nExported,today,\n" + CLEAN).encode(),
        "".join(f",{line}\n" for line in CLEAN.split()).encode(),
    ],
)
def test_ways_to_save_a_table(tmp_path, content):
    (tmp_path / "t.csv").write_bytes(content)
    table = read_table(tmp_path / "t.csv", expect=["file"])
    assert list(table) == ["file", "sample", "site"] and table.to_numpy().tolist() == CELLS


@pytest.mark.parametrize("word", ["IFNγ", "−", "µ", "é"])
def test_one_letter_beyond_ascii(tmp_path, word):
    (tmp_path / "t.csv").write_text(f"channel,antigen\nPE-A,{word}\n", "utf-8")
    assert read_table(tmp_path / "t.csv")["antigen"].item() == word


def test_workbook_cells_read_as_excel_shows_them(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes come first"])
    sheet = book.create_sheet()
    for row in ["Title"], [], ["file", "sample", "day", "dose"], ["a.fcs", 7, datetime.date(2024, 2, 1), 2.0]:
        sheet.append(row)
    sheet["B4"].number_format = "000"
    book.save(tmp_path / "t.xlsx")
    assert read_table(tmp_path / "t.xlsx", expect=["File"]).loc[4].tolist() == [
        "a.fcs",
        "007",
        "2024-02-01",
        "2",
    ]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("t.csv", "", "no rows"),
        ("t.csv", "a,b\n1,2\n1,2,3\n4,5\n", "line 3"),
        ("t.csv", "a,b,a\n1,2,3\n", "more than one column called 'a'"),
        ("t.xlsx", "a,b\n1,2\n", "not an Excel workbook"),
        ("t.xls", "a,b\n1,2\n", "Save it as .xlsx"),
        ("t.csv", "a,b\n" * 30, "limit"),
    ],
)
def test_unusable_tables(tmp_path, monkeypatch, name, text, cause):
    monkeypatch.setattr(_tables, "MAX_BYTES", 100)
    (tmp_path / name).write_text(text)
    with pytest.raises(ck.InputError, match=f"{name}.*{cause}"):
        read_table(tmp_path / name)


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1,5", "1,234", "NA"], [1.5, 1.234, np.nan]),
        (["1,234.5", "−2", "1e3"], [1234.5, -2, 1000]),
        (["1.234,5", "0,125", "12 000"], [1234.5, 0.125, 12000]),
    ],
)
def test_numbers(cells, numbers):
    np.testing.assert_array_equal(as_numbers(pd.Series(cells)), numbers)


@pytest.mark.parametrize(
    ("cells", "cause"), [(["1,234", "5"], "'1,234'"), (["1", "x"], "line 3.*'x'"), (["1.5", "2,5"], "mixes")]
)
def test_doubtful_numbers(cells, cause):
    with pytest.raises(ck.InputError, match=cause):
        require_numbers(read_table(pd.DataFrame({"dose": cells})))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a;b\n6.000;0,5\n150;2\n", [6000, 150]),
        ("a;b\n6.000;0.5\n150;2\n", [6, 150]),
        ('a,b\n"6,000",0.5\n150,2\n', [6000, 150]),
        ('a,b\n6.000,"1,2"\n150,2\n', [6, 150]),
        ("a;b\n6,000;1\n150;2\n", [6, 150]),
    ],
)
def test_other_columns_show_what_a_mark_means(tmp_path, text, expected):
    (path := tmp_path / "table.csv").write_text(text)
    assert list(require_numbers(read_table(path)["a"])) == expected
    assert list(ck.io.read_cells(path).X[:, 0]) == expected


def test_a_point_between_semicolons_is_not_guessed(tmp_path):
    (path := tmp_path / "panel.csv").write_text("marker;cofactor\nCD3;6.000\nCD4;150\n")
    with pytest.raises(ck.InputError, match=r"'6\.000'"):
        require_numbers(read_table(path)["cofactor"])


@pytest.mark.parametrize("read", [ck.io.read_spillover, ck.io.read_marker_table, ck.io.read_cells])
def test_a_table_needs_named_columns(read):
    with pytest.raises(ck.InputError, match="a file or a DataFrame"):
        read(np.eye(3))


def test_levels_that_look_alike_are_one():
    typed = ["Naïve", "Nai\u0308ve", "naïve", "Naïve."]
    cells = ck.io.read_cells(pd.DataFrame({"label": typed, "CD3": [1.5, 2, 3, 4]}))
    assert list(cells.obs["label"]) == ["Naïve"] * 4


@pytest.mark.parametrize("kind", ["xlsx", "frame"])
def test_numbers_kept_as_text_are_read_as_in_a_csv(tmp_path, kind):
    rows = [["CD3", "CD4", "CD8"], ["1,5", "2.838", 2.838], ["2,25", "12", 0.5], ["3", "1.000", 7]]
    source = pd.DataFrame(rows[1:], columns=rows[0])
    if kind == "xlsx":
        source.to_excel(source := tmp_path / "t.xlsx", index=False)
        assert ck.io.read_cells(source).X[0].tolist() == pytest.approx([1.5, 2838, 2.838])
    table = read_table(source)
    assert [as_numbers(table[name]).tolist() for name in table] == [
        [1.5, 2.25, 3],
        [2838, 12, 1000],
        [2.838, 0.5, 7],
    ]
