import inspect
import subprocess
import sys
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest

import cytokit as ck
from cytokit._core import adapter, storage
from cytokit._core.files import replacing, write_csv
from cytokit._core.parallel import available_cores, map_samples
from cytokit.methods.outcome.models.classifier import EstimatorRecipe
from tests.planted import planted_cells

PUBLIC = [
    getattr(space, name)
    for space in (ck.io, ck.pp, ck.tl, ck.get, ck.pl, ck.datasets, ck.workflow, ck.benchmark)
    for name in space.__all__
    if inspect.isfunction(getattr(space, name))
]


@pytest.mark.parametrize(
    "function", PUBLIC, ids=lambda function: f"{function.__module__}.{function.__name__}"
)
def test_public_functions_share_one_style(function):
    parameters = inspect.signature(function).parameters
    assert sum(one.kind == one.POSITIONAL_OR_KEYWORD for one in parameters.values()) <= 4
    assert not parameters.keys() & {"seed", "random_state", "inplace", "use_raw", "show", "save"}
    assert "rng" not in parameters or parameters["rng"].default == 0
    assert "Returns\n-------" in inspect.getdoc(function)


def test_importing_loads_no_heavy_library():
    probe = "import sys, cytokit as ck; ck.io, ck.pp, ck.tl, ck.get; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True, check=True).stdout
    assert not {"scanpy", "sklearn", "matplotlib", "statsmodels", "igraph"} & set(loaded.split())


def test_selection_follows_roles_and_masks_and_spreads_back():
    cells = planted_cells()
    cells.var["role"] = ["type", "state", "marker", "scatter", "other", "time"]
    keep = (cells.obs["sample"] != "s1").to_numpy()
    chosen = adapter.select(cells, mask_obs=keep)
    assert list(chosen.markers) == ["CD3", "CD8"] and list(chosen.by_sample) == ["s0", "s2", "s3"]
    np.testing.assert_array_equal(
        chosen.spread(chosen.values, np.nan), np.where(keep[:, None], cells.X[:, [0, 2]], np.nan)
    )
    with pytest.raises(ck.InputError, match="Did you mean 'CD19'"):
        adapter.select(cells, markers="cd19")


def with_cores(sample, item):
    return item, available_cores()


@pytest.mark.parametrize("backend", ["threading", pytest.param("loky", marks=pytest.mark.slow)])
def test_workers_share_the_cores_and_keep_the_order(backend):
    work = {"small": 1e5, "large": 9e5, "middle": 5e5}
    with joblib.parallel_config(backend):
        for workers, share in (1, 6), (2, 3), (None, 2):
            result = map_samples(with_cores, work, size=float, title="", n_jobs=6, max_workers=workers)
            assert list(result.items()) == [(sample, (item, share)) for sample, item in work.items()]


def test_small_samples_go_to_threads_only_if_they_are_slow():
    def threads_used(seconds):
        def wait(sample, item):
            time.sleep(seconds)
            return threading.current_thread() is not threading.main_thread()

        return list(map_samples(wait, dict.fromkeys("abcdef", 100), size=float, title="", n_jobs=2).values())

    assert threads_used(0) == [False] * 6
    assert threads_used(0.02) == [False] * 2 + [True] * 4


def test_a_failed_write_keeps_the_old_file(tmp_path):
    path = tmp_path / "table.csv"
    write_csv(pd.DataFrame({"=name": ["=1+1", "CD3-"], "effect": [-1.5, 2]}), path)
    with pytest.raises(OSError), replacing(path) as temporary:
        temporary.write_text("half")
        raise OSError
    assert path.read_text().split() == ["'=name,effect", "'=1+1,-1.5", "CD3-,2.0"]
    assert list(tmp_path.iterdir()) == [path]


def test_stored_objects_come_back_equal_and_strangers_are_refused(tmp_path):
    table = pd.DataFrame(
        {"a/b": pd.Categorical(["x", None]), "n": np.float32([0.1, np.nan]), "text": ["é", ""]}
    )
    uns = {("key", 1): [np.arange(100), None, float("inf")]}
    storage.save(EstimatorRecipe("any", {"table": table, "uns": uns}), tmp_path / "saved")
    back = storage.load(tmp_path / "saved")
    pd.testing.assert_frame_equal(back.options["table"], table)
    np.testing.assert_equal(back.options["uns"], uns)

    @dataclass
    class Stranger(storage.Storable):
        pass

    with pytest.raises(ck.InputError, match="cannot be saved"):
        storage.save(Stranger(), tmp_path / "saved")
    (tmp_path / "saved").write_bytes((tmp_path / "saved").read_bytes()[:-30])
    with pytest.raises(ck.InputError, match="damaged"):
        storage.load(tmp_path / "saved")


@pytest.mark.parametrize("step", [ck.tl.cluster, ck.tl.umap, ck.pp.flowcut])
def test_a_key_that_could_not_be_saved_is_refused(step):
    cells = planted_cells()
    with pytest.raises(ck.InputError, match="T/NK"):
        step(cells, key_added="T/NK")
    assert not cells.obsm and not any("/" in name for name in cells.obs)


def test_a_model_of_format_1_still_labels_cells():
    model = ck.io.read_model(Path(__file__).with_name("phenograph_format1.npz"))
    assert model.get_params()["n_neighbors"] == 25
    assert list(model.predict([[12, 12], [0, 0]]) == 0) == [True, False]  # its largest cluster lies at 12
