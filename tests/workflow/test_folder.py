"""A run's results change all together or not at all, and never over the user's work."""

import json
import shutil

import pytest

import cytokit as ck
from cytokit._core.files import writing
from cytokit.workflow._folder import RunFolder
from tests.faults import contents, each_fault

OLD = {"a.csv": "1", "kept.h5ad": "2", "outdated.csv": "3", "controls/b.png": "4"}
NEW = {"a.csv": "5", "added.csv": "6", "controls/b.png": "7"}


def publish(path, results, keep=(), **options):
    folder = RunFolder(path, **options)
    with folder.claimed():
        for name, text in results.items():
            with writing(folder.staging / name) as temporary:
                temporary.write_text(text)
        folder.publish(keep, [])


def results(path):
    return {name: content.decode() for name, content in contents(path).items() if name != "run.json"}


@pytest.fixture
def out(tmp_path):
    publish(tmp_path / "out", OLD)
    return tmp_path / "out"


@pytest.mark.parametrize("lasting", [False, True], ids=["a locked file", "a dead disk or process"])
def test_whichever_step_fails_the_folder_holds_one_whole_run(out, lasting):
    whole, n_failures = NEW | {"kept.h5ad": "2"}, 0

    def prepare():
        shutil.rmtree(out)
        publish(out, OLD)
        return contents(out)

    for before, error in each_fault(out, prepare, lambda: publish(out, NEW, ["kept.h5ad"]), lasting):
        if lasting:  # opening the folder rolls an interrupted change back
            assert RunFolder(out).manifest()["finished"]
        if error:
            assert contents(out) == before and isinstance(error, ck.InputError)
            n_failures += 1
        else:
            assert results(out) == whole
        publish(out, NEW, ["kept.h5ad"])
        assert results(out) == whole and contents(out, hidden=True).keys() <= {*whole, "run.json", ".lock"}
    assert n_failures >= 16


@pytest.mark.parametrize("name", ["a.csv", "outdated.csv", "added.csv"])
def test_a_file_that_the_user_changed_or_made_stops_the_run(out, name):
    (out / name).write_text("mine")
    before = contents(out)
    with pytest.raises(ck.InputError, match=f"{name}.*overwrite=True"):
        publish(out, NEW)
    assert contents(out) == before
    publish(out, NEW, overwrite=True)
    assert results(out) == {name: "mine"} | NEW


def test_other_files_and_edited_inputs_stay(out):
    for name in "a.csv", "notes.txt":
        (out / name).write_text("mine")
    publish(out, NEW, inputs=[out / "a.csv", None])
    assert results(out) == NEW | {"a.csv": "mine", "notes.txt": "mine"}
    with pytest.raises(ck.InputError, match=r"a\.csv"):
        publish(out, NEW)


@pytest.mark.parametrize("name", ["../other.csv", "/other.csv", r"C:\other.csv"])
def test_a_manifest_cannot_name_files_outside(out, name):
    manifest = json.loads((out / "run.json").read_text())
    (out / "run.json").write_text(json.dumps(manifest | {"results": {name: ""}}))
    with pytest.raises(ck.InputError, match="damaged"):
        publish(out, NEW, overwrite=True)
