import logging
import os
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import pytest
from hypothesis import settings

matplotlib.use("agg")
settings.register_profile("quick", max_examples=30, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared():
    """The folder of real data and reference results; see docs/development.md."""
    if folder := os.environ.get("CYTOKIT_DATA"):
        return Path(folder)
    if os.environ.get("CI"):
        pytest.fail("CI must set CYTOKIT_DATA")
    pytest.skip("CYTOKIT_DATA does not name the folder of real data")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(autouse=True)
def _logging_on():
    """Importing a benchmark silences the log."""
    logging.getLogger("cytokit").setLevel(logging.INFO)
