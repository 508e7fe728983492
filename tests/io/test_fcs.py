import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import cytokit as ck
from cytokit._formats.fcs.dataset import open_dataset
from cytokit._formats.fcs.text import parse_text
from tests.fcs_files import CHANNELS, SPILL, events, fcs_bytes, spill_text

VALUES = events(20)
END = 4096 + VALUES.nbytes - 1


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("fcs") / "tube.fcs"


@pytest.fixture(scope="module")
def read(path):
    def read(content, **options):
        path.write_bytes(content)
        return ck.io.read_fcs(path, **options)

    return read


@pytest.mark.parametrize(
    ("keywords", "header"),
    [
        ({"$P2G": 0, "$P3G": "0.0"}, None),
        ({"$P5R": 0}, None),
        ({"$P2E": "4,1", "$P2G": 2}, None),
        ({"$ENDDATA": 4096}, (4096, 4096)),
        ({}, (99999999, 99999999)),
        ({}, (4096, 99999999)),
        ({"$BEGINDATA": None, "$ENDDATA": None}, (4096, 99999999)),
        ({}, (0, 0)),
        ({}, ("", "")),
        ({"$ENDDATA": END + 1}, (4096, END + 1)),
        ({"$ENDDATA": END - 1}, (4096, END - 1)),
        ({"$BEGINDATA": 4050, "$ENDDATA": END - 46}, None),
        ({}, (4000, END)),
        ({"$TOT": None}, None),
        ({"$TOT": 0}, None),
        ({"$TOT": " 20.0 ", "$DATATYPE": "f", "$MODE": None, "$NEXTDATA": None}, None),
        ({"$NEXTDATA": 10**9}, None),
        ({"$SPILLOVER": "3,FITC-A,PE-A"}, None),
    ],
)
def test_faults_that_leave_the_values_as_stored(read, keywords, header):
    cells = read(fcs_bytes(VALUES, CHANNELS, keywords=keywords, header=header))
    np.testing.assert_array_equal(cells.X, VALUES)
    np.testing.assert_array_equal(cells.layers["raw"], VALUES)
    assert not np.shares_memory(cells.X, cells.layers["raw"])


def test_scale_values(read):
    stored = np.array([[512, 512, 0xF000 + 7, 100, 300], [0, 256, 1023, 0, 65535]], ">u2")
    keywords = {"$P1E": "4,0", "$P1R": 1024, "$P1G": 5, "$P2E": "4,0,0,1", "$P2R": 1024, "$P3R": 1000}
    keywords |= {"$P4G": "2,5", "$P5R": 0, "$P5G": 0.01, "$TIMESTEP": "0.1"}
    cells = read(fcs_bytes(stored, CHANNELS, keywords=keywords, version="2.0"))
    np.testing.assert_allclose(cells.X, [[100, 10, 7, 40, 30], [1, 1, 1023, 0, 6553.5]], 1e-6)


def test_fcs_32_mixes_data_types_and_declares_roles(read):
    stored = np.array([(1.5, 70_000, -2.25, 3), (2.5, 4_000_000, 8.5, 4)], ">f4,>u4,>f8,>u2")
    keywords = {
        "$P2DATATYPE": "I",
        "$P2R": 2**32,
        "$P3DATATYPE": "D",
        "$P3B": 64,
        "$P4DATATYPE": "I",
        "$P4B": 16,
    }
    keywords |= {"$P1TYPE": "Forward Scatter", "$P4TYPE": "Classification", "$MODE": None}
    cells = read(fcs_bytes(np.zeros((2, 4), ">f4"), keywords=keywords, data=stored.tobytes(), version="3.2"))
    np.testing.assert_array_equal(cells.X, stored.tolist())
    assert list(cells.var["role"]) == ["scatter", "marker", "marker", "other"]


@pytest.mark.parametrize(
    ("keywords", "data"),
    [
        ({"$DATATYPE": "A", "$P1B": 4, "$P2B": 2}, b"001234 56708"),
        ({"$DATATYPE": "A", "$P1B": "*", "$P2B": "*"}, b"12, 34\r\n567\t8\n"),
        ({"$P1B": 24, "$P2B": 8}, b"\x0c\0\0\x22\x37\x02\0\x08"),
        ({"$P1B": 10, "$P2B": 10}, np.array([12, 34, 567, 8], "<u2").tobytes()),
        ({"$BYTEORD": "3,4,1,2"}, np.array([0, 12, 0, 34, 0, 567, 0, 8], "<u2").tobytes()),
    ],
)
def test_rare_encodings(read, keywords, data):
    cells = read(fcs_bytes(np.zeros((2, 2), "<u4"), keywords=keywords, data=data))
    np.testing.assert_array_equal(cells.X, [[12, 34], [567, 8]])


def test_many_channels_stay_in_numeric_order(read):
    values = events(3, width=120)
    cells = read(fcs_bytes(values))
    assert list(cells.var_names) == [f"FL{n}-A" for n in range(1, 121)]
    np.testing.assert_array_equal(cells.X, values)


def test_sort_and_further_time_words_are_no_markers(read):
    channels = ["TLSW", "TIME", "Time MSW", "TIME2", "SORT", "Sort Result Bits", "FL1-A", "TIM3"]
    roles = read(fcs_bytes(events(3, width=8), channels)).var["role"]
    assert list(roles) == ["other", "time", *["other"] * 4, "marker", "marker"]


@pytest.mark.parametrize("header", [(0, 0), (4096, 4095), (4096, 4096)])
def test_zero_events(read, header, caplog):
    keywords = {"$BEGINDATA": header[0], "$ENDDATA": header[1], "SPILL": spill_text()}
    cells = read(fcs_bytes(VALUES[:0], CHANNELS, keywords=keywords, header=header))
    ck.pp.compensate(cells)
    ck.pp.arcsinh(cells)
    assert cells.shape == (0, 5) and "no events" in caplog.text


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"$TOT": 10**12, "$ENDDATA": 2 * 10**13}, "cut short"),
        ({"$TOT": 21, "$ENDDATA": END + 20}, "cut short"),
        ({"$TOT": -3}, "number of events"),
        ({"$PAR": 10**9}, "1,000,000,000 channels"),
        ({"$DATATYPE": "I", "$P2B": 10**9}, "FITC-A.*width"),
        ({"$DATATYPE": "X"}, "DATATYPE"),
        ({"$BYTEORD": None}, "BYTEORD"),
        ({"$MODE": "C"}, "histograms"),
        ({"$DATATYPE": "I", "$P1E": "4,0", "$P1R": 0}, "FSC-A.*no range"),
    ],
)
def test_impossible_headers_are_refused_before_any_allocation(read, keywords, cause):
    read(fcs_bytes(VALUES))  # so that imports are not counted
    tracemalloc.start()
    with pytest.raises(ck.InputError, match=f"tube.fcs.*{cause}"):
        read(fcs_bytes(VALUES, CHANNELS, keywords=keywords))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6


def test_further_data_sets_are_mentioned_and_can_be_read(read, caplog):
    content = fcs_bytes(VALUES, keywords={"$NEXTDATA": END + 1}) * 2 + fcs_bytes(VALUES[:7] + 1)
    assert read(content).n_obs == 20 and "3 data sets" in caplog.text
    np.testing.assert_array_equal(read(content, dataset=2).X, VALUES[:7] + 1)
    with pytest.raises(ck.InputError, match="0 to 2"):
        read(content, dataset=3)


def test_events_beyond_the_declared_number_are_mentioned(read, caplog):
    assert read(fcs_bytes(VALUES, keywords={"$TOT": 15})).n_obs == 15
    assert "5 events more" in caplog.text


def test_supplemental_text(read):
    extra = f"/$P2S/CD3/$SPILLOVER/{spill_text()}/$TOT/1/".encode()
    keywords = {"$BEGINSTEXT": END + 1, "$ENDSTEXT": END + len(extra)}
    cells = read(fcs_bytes(VALUES, CHANNELS, keywords=keywords) + extra)
    assert cells.n_obs == 20 and cells.var_names[1] == "CD3"
    np.testing.assert_array_equal(ck.get.spillover(cells), SPILL)


@pytest.mark.parametrize(
    ("text", "keywords"),
    [
        (b"/$P1S/a//b///$P1N/x/", {"$P1S": "a/b/", "$P1N": "x"}),
        (b"/$P1S//$P2S//$p1n/ x /$COM//  ", {"$P1S": "", "$P2S": "", "$P1N": "x", "$COM": ""}),
        (
            b"/$P1S/CD14/VIVID/$P1N/x/$P2S/L/D/$P2N/y",
            {"$P1S": "CD14/VIVID", "$P1N": "x", "$P2S": "L/D", "$P2N": "y"},
        ),
        (b"/$COM/a//$TOT//5/$TOT/2/", {"$COM": "a/$TOT/5", "$TOT": "2"}),
        (b"\\$P1S\\5 \xb5l\\\0", {"$P1S": "5 µl"}),
    ],
)
def test_delimiters_in_text(text, keywords):
    assert parse_text(text) == keywords


@pytest.mark.parametrize(
    "text",
    [
        "3,FITC-A,PE-A,APC-A," + ",".join(f"{value:.6f}" for value in SPILL.flat).replace(".", ","),
        spill_text().replace(".", ","),
        spill_text(names=["2", "3", "4"]),
        spill_text(names=[" fitc-a", "PE-A ", "APC-A"]) + ",",
    ],
)
def test_spellings_of_a_matrix(read, text):
    matrix = ck.get.spillover(read(fcs_bytes(VALUES, CHANNELS, keywords={"SPILL": text})))
    np.testing.assert_array_equal(matrix, SPILL)
    assert list(matrix.index) == list(matrix.columns) == CHANNELS[1:4]


@pytest.mark.parametrize(
    "text",
    [spill_text()[:-2], spill_text() + ",7,7", spill_text().replace("0.25", "x"), "many", "9999999999,a"],
)
def test_a_damaged_matrix_stops_only_compensation(read, text):
    cells = read(fcs_bytes(VALUES, CHANNELS, keywords={"SPILL": text}))
    with pytest.raises(ck.InputError, match="'tube' has no usable spillover: SPILL"):
        ck.pp.compensate(cells)


@given(
    st.sampled_from(["<f4", ">f4", "<f8", ">f8", "u1", "<u2", ">u2", "<u4", ">u4", ">u8"]).flatmap(
        lambda dtype: arrays(dtype, st.tuples(st.integers(0, 9), st.integers(1, 25)))
    )
)
def test_any_stored_array_reads_back(read, stored):
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(read(fcs_bytes(stored)).X, stored.astype(np.float32))


SEEDS = [
    fcs_bytes(VALUES, CHANNELS, ["", "a/b"], keywords={"SPILL": spill_text(), "$NEXTDATA": END + 1}) * 2,
    fcs_bytes(VALUES.astype(">u2"), CHANNELS, keywords={"$P2E": "4,0", "$P2R": 1024, "$TIMESTEP": 0.1}),
]
PIECES = st.sampled_from(
    [b"/", b"//", b"0", b"-1", b"*", b"A", b"9" * 12, b"1e400", b"nan", b" ", b",", b"\xff"]
)
EDITS = st.lists(
    st.tuples(st.integers(0, 560), st.integers(0, 3), PIECES | st.binary(max_size=2)), max_size=4
)


@settings(max_examples=300)
@given(st.sampled_from(SEEDS), EDITS, st.none() | st.integers(0, 5000))
def test_a_mutated_file_gives_data_or_a_clear_error(path, content, edits, cut):
    for at, length, piece in edits:
        content = content[:at] + piece + content[at + length :]
    path.write_bytes(content[:cut])
    try:
        source = open_dataset(path)
        blocks = []
        for rows in source.blocks(slice(0, source.n_events)):
            blocks.append(np.empty((rows.stop - rows.start, len(source.channels)), np.float32))
            source.read(rows, blocks[-1])
    except ck.InputError as error:
        assert "tube.fcs" in str(error)
    else:
        assert sum(block.size for block in blocks) == source.n_events * len(source.channels) <= len(content)
