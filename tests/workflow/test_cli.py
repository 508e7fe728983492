import pandas as pd
import pytest

import cytokit as ck
from cytokit.workflow._cli import main


def test_info_shows_channels_and_keywords(study, capsys):
    assert main(["info", str(study / "fcs/D01.fcs"), "--keywords"]) == 0
    shown = capsys.readouterr().out
    assert all(text in shown for text in ["events", "BUV395-A", "viability", "$TIMESTEP = 0.01"])


@pytest.mark.filterwarnings("error")
def test_qc_writes_the_good_events_as_they_were_read(study, tmp_path):
    assert main(["qc", str(study / "fcs"), "--out", str(tmp_path / "clean")]) == 0
    original, cleaned = (ck.io.read_fcs(folder / "D01.fcs") for folder in (study / "fcs", tmp_path / "clean"))
    quality = pd.read_csv(tmp_path / "clean/quality.csv", index_col="sample")
    assert 0.85 * original.n_obs < cleaned.n_obs == quality.loc["D01", "n_kept"] < 0.95 * original.n_obs
    assert set(map(tuple, cleaned.X)) <= set(map(tuple, original.X))
    pd.testing.assert_frame_equal(ck.get.spillover(cleaned), ck.get.spillover(original))


@pytest.mark.parametrize(
    ("options", "hint"),
    [
        (["--design", "~ condition"], "both --design and --contrast"),
        (["--design", "~ condition", "--contrast", "condition", "desease", "healthy"], "'disease'"),
        (["--panel", "nowhere.csv"], "nowhere.csv"),
        (["--gates", "nowhere.wsp"], "nowhere.wsp"),
        (["--reference", "nowhere.h5ad"], "nowhere.h5ad"),
        (["--cluster-method", "flowsum"], "'flowsom'"),
        (["--batch", "day"], "'day'"),
        (["--exclude", "D99"], "'D99'"),
        (["--gamma", "0"], "--gamma"),
        (["--seed", "-1"], "seed"),
        (["--n-clusters", "0"], "--n-clusters"),
        (["--n-clusters", "201"], "at most 200"),
        (["--names", "nowhere.csv"], "nowhere.csv"),
    ],
)
def test_a_mistake_gets_a_message_before_any_work(study, tmp_path, capsys, options, hint):
    assert main(["run", str(study / "samples.csv"), "--out", str(tmp_path / "out"), *options]) == 2
    assert hint in capsys.readouterr().err and not (tmp_path / "out").exists()
