import shutil

import pytest

import cytokit as ck
from cytokit.workflow._report.page import Report


@pytest.fixture(scope="session")
def simulated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    return folder, ck.datasets.simulate(folder, n_samples=8, n_cells=2500)


@pytest.fixture
def study(simulated, tmp_path):
    """A copy of the simulated study that a test may change."""
    return shutil.copytree(simulated[0], tmp_path / "study")


@pytest.fixture
def run(study, tmp_path, monkeypatch):
    """Run the study without drawing its report, which is most of the time."""
    monkeypatch.setattr(Report, "write", lambda self, path: path.write_text("report"))
    defaults = {
        "out": tmp_path / "out",
        "panel": study / "panel.csv",
        "design": "~ condition",
        "contrast": ("condition", "disease", "healthy"),
        "batch": False,
        "cluster_method": "kmeans",
        "n_clusters": 8,
    }
    return lambda **options: ck.workflow.run(study / "samples.csv", **defaults | options)
