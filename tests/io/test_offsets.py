"""Files whose HEADER, TEXT and $TOT disagree."""

import numpy as np
import pytest

import cytokit as ck
from tests.fcs_files import CHANNELS, events, fcs_bytes

BEGIN = 4096


def measured(dtype):
    values = events(300).clip(max=60_000)
    values[:, -1] = np.arange(300) * 7
    return values.astype(dtype)


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "tube.fcs").write_bytes(content)
        return ck.io.read_fcs(tmp_path / "tube.fcs").X

    return read


@pytest.mark.parametrize("dtype", ["<f4", ">f4", "<f8", "<u2", ">u2", ">u4"])
@pytest.mark.parametrize("clock", ["Time", "FL9-A"])
@pytest.mark.parametrize("wrong", ["header", "text"])
def test_the_offsets_that_give_sane_events_win(read, dtype, clock, wrong, caplog):
    values = measured(dtype)
    for shift in -46, -5 * values.itemsize, -8, -4, -2, -1, 1, 2, 3, 4, 8, 5 * values.itemsize:
        span = BEGIN + shift, BEGIN + shift + values.nbytes - 1
        keywords = dict(zip(["$BEGINDATA", "$ENDDATA"], span, strict=True))
        fault = {"header": span} if wrong == "header" else {"keywords": keywords}
        caplog.clear()
        found = read(fcs_bytes(values, [*CHANNELS[:-1], clock], **fault) + b"0" * 48)
        np.testing.assert_array_equal(found, values, err_msg=f"shifted by {shift}")
        assert "disagree" in caplog.text


@pytest.mark.parametrize(("first", "last"), [(-1, -1), (1, 1), (-1, 0), (-6, 0)])
def test_offsets_that_are_wrong_in_both_places(read, first, last, caplog):
    values = measured("<f4")
    span = BEGIN + first, BEGIN + values.nbytes - 1 + last
    keywords = {"$BEGINDATA": span[0], "$ENDDATA": span[1]}
    found = read(fcs_bytes(values, CHANNELS, keywords=keywords, header=span) + b"0" * 8)
    np.testing.assert_array_equal(found, values)
    assert "disagree" in caplog.text


def test_garbage_is_never_silent(read, caplog):
    values, noise = measured("<f4"), np.random.default_rng(0).bytes(6000)
    read(fcs_bytes(values, CHANNELS, data=noise))
    assert "damaged" in caplog.text
    with pytest.raises(ck.InputError, match="neither gives sane"):
        read(fcs_bytes(values, CHANNELS, data=noise, header=(BEGIN - 2, BEGIN + 5997)))


@pytest.mark.parametrize("declared", [301, 305, 600])
def test_a_count_that_is_too_high_gives_way_to_offsets_that_fit(read, declared, caplog):
    values = measured("<f4")
    content = fcs_bytes(values, CHANNELS, keywords={"$TOT": declared})
    np.testing.assert_array_equal(read(content + b"0" * 8), values)
    assert "holds 300 events" in caplog.text
    with pytest.raises(ck.InputError, match="cut short"):
        read(content[:-20])


def test_wrong_widths_do_not_pass_for_a_wrong_count(read):
    widths = {f"$P{n}B": 32 for n in range(1, 6)}
    with pytest.raises(ck.InputError, match="cut short"):
        read(fcs_bytes(measured("<u2"), CHANNELS, keywords=widths))


@pytest.mark.parametrize("name", ["header_shifted_one_byte", "tot_too_high"])
def test_made_up_faults(shared, name):
    cells = ck.io.read_fcs(shared / f"faults/files/{name}.fcs")
    assert cells.n_obs == 300 and cells.X[0, :2] == pytest.approx([1243.6, 960.9], abs=0.1)
