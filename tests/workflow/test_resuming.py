import errno
import json
import os
import shutil
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pandas as pd
import pytest

import cytokit as ck
from cytokit.workflow import _sample
from cytokit.workflow._cli import main
from cytokit.workflow._folder import RunFolder
from cytokit.workflow._populations import Labelling


@pytest.fixture
def work(monkeypatch):
    """What has been done since the last look: samples by name, and "labels"."""
    done, clean, label = [], _sample.clean_cells, Labelling.apply
    monkeypatch.setattr(
        _sample, "clean_cells", lambda plan, *more: done.extend(plan.n_events) or clean(plan, *more)
    )
    monkeypatch.setattr(Labelling, "apply", lambda *args, mask: done.append("labels") or label(*args, mask))
    return lambda: {done.pop() for _ in range(len(done))}


def test_only_what_changed_is_redone(run, work, study, tmp_path):
    run = partial(run, cofactor=150, quality_control=False)  # cofactors and cuts rest on every file
    first = run()
    assert len(work()) == 9
    (study / "fcs/D01.fcs").touch()
    swapped = run(contrast=("condition", "healthy", "disease"))
    assert work() == set()
    assert swapped.states["effect"].to_numpy() == pytest.approx(-first.states["effect"], nan_ok=True)

    sheet = pd.read_csv(study / "samples.csv").assign(age=[31, 45, 52, 28, 60, 39, 47, 55])
    sheet.to_csv(study / "samples.csv", index=False)
    aged = run(design="~ condition + age").supercells
    assert (
        work() == set() and set(aged.obs["age"][aged.obs["sample"] == "D03"]) == {52} and "raw" in aged.layers
    )

    run(n_clusters=5, design=None, contrast=None)
    assert work() == {"labels"}

    changed = study / "fcs/D02.fcs"
    before, content = changed.stat(), changed.read_bytes()
    changed.write_bytes(content[:-400] + content[-472:-400] + content[-328:])
    os.utime(changed, ns=(before.st_atime_ns, before.st_mtime_ns))
    run(n_clusters=5)
    assert work() == {"D02", "labels"} and len(list((tmp_path / "out/samples").glob("*.npz"))) == 3 * 8 + 3


def test_names_redo_no_labels_and_other_options_no_cleaning(run, work):
    run()
    work()
    run(names={0: "A", 1: "A", 2: "drop"})
    assert work() == set()
    gates = ck.methods.gates.GateTree()
    gates.add("T", ck.methods.gates.Range("CD3", 3, None))
    changed = run(gamma=30, rng=1, gates=gates)
    assert work() == {"labels"}
    fresh = run(gamma=30, rng=1, gates=gates, out=changed.report.parent.with_name("fresh"))
    pd.testing.assert_frame_equal(changed.quality, fresh.quality)
    pd.testing.assert_frame_equal(changed.states, fresh.states)


def test_an_unreadable_file_costs_no_other_work_and_gives_no_result(run, work, study, tmp_path):
    broken = study / "fcs/D04.fcs"
    broken.write_bytes(broken.read_bytes()[:5000])
    with pytest.raises(ck.InputError, match=r"D04\.fcs"):
        run()
    assert len(work()) == 7 and not list((tmp_path / "out").glob("*.csv"))
    with pytest.raises(ck.InputError, match="not finished"):
        ck.workflow.open_run(tmp_path / "out")
    assert len(run(exclude=["D04"]).samples) == 7 and work() == {"labels"}


def test_a_full_disk_at_any_moment_leaves_nothing_corrupt(run, monkeypatch, tmp_path):
    options = {"exclude": ["D05", "D06", "D07", "D08"], "n_jobs": 1}
    expected, rename, budget = run(out=tmp_path / "whole", **options), Path.replace, []

    def filling_up(path, target):
        if not budget:
            raise OSError(errno.ENOSPC, "No space left on device")
        budget.pop()
        return rename(path, target)

    monkeypatch.setattr(Path, "replace", filling_up)
    for n_writes in range(0, 100, 4):
        budget[:] = range(n_writes)
        try:
            result = run(**options)
            break
        except OSError:
            with pytest.raises(ck.InputError):
                ck.workflow.open_run(tmp_path / "out")
    assert n_writes > 12 and not list(tmp_path.rglob(".partial*"))
    pd.testing.assert_frame_equal(result.states, expected.states)


def test_other_files_other_runs_and_newer_runs_are_left_alone(run, study, tmp_path):
    with pytest.raises(ck.InputError, match="other files"):
        run(out=study)
    with RunFolder(tmp_path / "out").claimed(), pytest.raises(ck.InputError, match="Another run"):
        run()
    manifest = tmp_path / "out/run.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 99}))
    with pytest.raises(ck.InputError, match="Upgrade"):
        run()


@pytest.mark.slow
def test_a_killed_run_is_finished_by_the_same_command(run, study, tmp_path):
    expected = run(out=tmp_path / "whole")
    command = [sys.executable, "-m", "cytokit", "run", study / "samples.csv", "--panel", study / "panel.csv"]
    with subprocess.Popen([*command, "--out", tmp_path / "out"]) as process:
        while process.poll() is None and len(list(tmp_path.glob("out/samples/*.summary.npz"))) < 3:
            time.sleep(0.002)
        process.kill()
    assert process.returncode != 0
    pd.testing.assert_frame_equal(run().states, expected.states)


@pytest.mark.slow
def test_dask_gives_the_local_result_though_a_worker_is_killed(run, tmp_path):
    from concurrent.futures import ThreadPoolExecutor

    from distributed import Client, LocalCluster

    expected = run(out=tmp_path / "local")
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**settings) as cluster, Client(cluster) as client, ThreadPoolExecutor() as pool:
        pids = client.run(os.getpid)
        running = pool.submit(run, client=client)
        while not running.done() and not list(tmp_path.glob("out/samples/*.summary.npz")):
            time.sleep(0.002)
        busy = max(client.processing().items(), key=lambda item: len(item[1]))[0]
        os.kill(pids[busy], 9)
        assert not running.done()
        pd.testing.assert_frame_equal(running.result().states, expected.states)


@pytest.mark.slow
def test_the_command_line_sends_the_files_to_a_scheduler(run, work, study, tmp_path):
    from distributed import LocalCluster

    arguments = ["run", study / "samples.csv", "--panel", study / "panel.csv", "--out", tmp_path / "dask"]
    arguments += ["--no-batch", "--cluster-method", "kmeans", "--n-clusters", 8]
    with LocalCluster(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None) as cluster:
        assert main([*map(str, arguments), "--scheduler", cluster.scheduler_address]) == 0
    assert work() == {"labels"}
    pd.testing.assert_frame_equal(ck.workflow.open_run(tmp_path / "dask").counts, run().counts)


@pytest.mark.slow
def test_processes_give_the_result_of_threads(run, monkeypatch, tmp_path):
    expected = run(out=tmp_path / "threads")
    monkeypatch.setattr("cytokit.workflow._samples._MANY_FILES", 2)
    pd.testing.assert_frame_equal(run(n_jobs=2).states, expected.states)


def test_small_files_done_together_give_what_each_gives_alone(run, study, monkeypatch, tmp_path):
    alone = run(out=tmp_path / "alone", n_jobs=1)
    monkeypatch.setattr("cytokit.workflow._samples._MANY_FILES", 2)
    monkeypatch.setattr("cytokit.workflow._small_files._MOST_SAMPLES", 4)
    with monkeypatch.context() as patch:
        patch.setattr("cytokit.workflow._small_files.process_sample", None)
        together = run(n_jobs=1)
    for table in "quality", "states", "summary":
        pd.testing.assert_frame_equal(getattr(together, table), getattr(alone, table))
    for table in ck.get.event_filters, ck.get.flowcut, lambda supercells: supercells.obs:
        pd.testing.assert_frame_equal(table(together.supercells), table(alone.supercells))
    pd.testing.assert_frame_equal(*(it.cells("D03", keep_removed=True).obs for it in (together, alone)))

    ck.io.write_fcs(ck.io.read_fcs(study / "fcs/D02.fcs")[:0], study / "fcs/D02.fcs", overwrite=True)
    with pytest.raises(ck.InputError, match=r"used:\n- sample 'D02'[^\n]*no events.\nThe work"):
        run(n_jobs=1)


def test_a_copied_run_folder_goes_on(run, work, tmp_path):
    run()
    work()
    run(out=shutil.copytree(tmp_path / "out", tmp_path / "copy"))
    assert work() == set()
