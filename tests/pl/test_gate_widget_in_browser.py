"""The editor as a user meets it: in Chromium, on real files, on a light page and once in JupyterLab."""

import json
import os
import secrets
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

import cytokit as ck
from tests.browser import PATIENCE, Page, chromium, require, served

pytestmark = pytest.mark.slow

# WebDriver's codes for keys.
ENTER, SHIFT, CONTROL, DELETE, PAGE_DOWN = "\ue007", "\ue008", "\ue009", "\ue017", "\ue00f"
CELLS = [
    "import anndata, cytokit as ck\n"
    "widget = ck.pl.draw_gates(anndata.read_h5ad('cells.h5ad'), x='CD4', y='CD8')\n"
    "widget",
    "ck.io.write_gates(widget.gates, 'gates.json')",
]


def prepared(shared):
    """Read two wells of mouse T cells from an LSR II, and compensate and transform them."""
    cells = ck.io.read_study([shared / f"data/activation_mouse/fcs/Activation_{n}.fcs" for n in (1, 8)])
    ck.pp.compensate(cells)
    ck.pp.arcsinh(cells)
    names = {"Alexa Fluor 700-A": "CD4", "Alexa Fluor 488-A": "CD8", "7-AAD-A": "CD69"}
    cells.var_names = [names.get(channel, name) for name, channel in cells.var["channel"].items()]
    return cells


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    require()
    with chromium(tmp_path_factory.mktemp("browser")) as driver:
        yield driver


@pytest.fixture
def show(browser, tmp_path):
    """Open a widget on the light page."""
    with ExitStack() as servers:

        def show(cells, gates=None, **options):
            widget = ck.pl.draw_gates(cells, gates, save_to=tmp_path / "saved.json", **options)
            browser.get(servers.enter_context(served(widget)))
            (page := Page(browser)).wait(lambda: page.find("td"))
            return widget, page

        yield show
        browser.save_screenshot(tmp_path / "editor.png")


def scroll_origin(page):
    from selenium.webdriver.common.actions.wheel_input import ScrollOrigin

    return ScrollOrigin.from_element(page.find(".paper"))


def assert_counts_match(page, cells, tree, sample):
    table = ck.get.gate_counts(ck.tl.gate(cells, tree, copy=True)).query("sample == @sample")
    shown = {name.removesuffix(" *"): count for name, count in page.counts().items() if name != "All cells"}
    assert shown == dict(zip(table["population"], table["count"], strict=True))


def test_every_tool_on_compensated_and_transformed_cells(shared, show):
    cells = prepared(shared)
    widget, page = show(cells, x="CD4", y="CD8")
    page.draw("polygon", "polygon", (0.1, 0.6), (0.5, 0.6), (0.5, 0.95), (0.1, 0.95), (0.1, 0.6))
    page.draw("rectangle", "<img src=x>", (0.6, 0.1), (0.9, 0.5))
    page.draw("ellipse", "ellipse", (0.1, 0.1), (0.5, 0.5))
    page.draw("range", "range", (0.55, 0.5), (1.01, 0.5))
    page.draw("quadrant", "", (0.5, 0.55))
    counts = page.counts()
    assert len(counts) == 9 and min(counts.values()) > 20 and not page.texts("img")
    assert_counts_match(page, cells, widget.gates, "Activation_1")
    page.keys(DELETE)
    assert len(page.counts()) == 5
    page.keys(PAGE_DOWN)
    assert_counts_match(page, cells, ck.io.read_gates(widget.file), "Activation_8")


def test_editing_with_the_mouse_and_the_keyboard(shared, show):
    widget, page = show(prepared(shared), x="CD4", y="CD8")
    page.draw("rectangle", "", (0.6, 0.1), (0.9, 0.4))
    page.keys("CD4 T", ENTER)
    assert list(widget.gates) == ["CD4 T"]
    for start, end in [((0.7, 0.25), (1.03, -0.05)), ((0.8, 0.1), (0.7, 0.25))]:
        page.drag(start, end)
        np.testing.assert_allclose(np.ptp(widget.view["populations"][0]["handles"], axis=0), 0.3, atol=0.005)

    page.draw("polygon", "", (0.1, 0.6), (0.5, 0.6), (0.3, 0.95), (0.1, 0.6))
    page.keys("CD8 T", ENTER)
    page.drag((0.3, 0.6), (0.3, 0.5))
    assert len((with_four := widget.gates)["CD8 T"].vertices) == 4
    page.mouse((0.1, 0.6), how="double_click")
    assert widget.gates["CD8 T"].vertices == with_four["CD8 T"].vertices[1:]
    page.keys(CONTROL, "z")
    assert widget.gates == with_four
    page.keys(CONTROL, SHIFT, "z")
    assert len(widget.gates["CD8 T"].vertices) == 3

    page.mouse((0.75, 0.3), how="double_click")
    page.wait(lambda: page.texts("tr.parent td:first-child") == ["CD4 T"])
    page.choose("style", "histogram")
    page.choose("x", "CD69")
    page.draw("range", "CD69+", (0.6, 0.5), (1.01, 0.5))
    page.keys(CONTROL, "c")
    page.select("CD8 T")
    page.keys(CONTROL, "v")
    assert widget.gates["CD8 T/CD69+"] == widget.gates["CD4 T/CD69+"]


def test_zoom_size_scale_and_overlay_leave_gates_where_they_were_drawn(shared, show):
    cells = prepared(shared)
    widget, page = show(cells, x="CD4", y="CD8")
    page.button("zoom").click()
    page.drag((0.5, 0), (1, 0.5))
    page.draw("rectangle", "CD4 T", (-0.02, 0.2), (0.8, 0.8))
    np.testing.assert_allclose(widget.view["populations"][0]["handles"], [(0.5, 0.1), (0.9, 0.4)], atol=0.01)
    before, counts = widget.gates, page.counts()
    page.drag((0.2, 0.9), (0.6, 0.9))
    np.testing.assert_allclose(widget.view["window"], [(0.3, 0.8), (0, 0.5)], atol=0.01)
    page.press("fit")
    page.answered(
        page.actions()
        .key_down(CONTROL)
        .scroll_from_origin(scroll_origin(page), 0, -30)
        .key_up(CONTROL)
        .perform
    )
    assert np.ptp(widget.view["window"]) < 0.9
    page.press("fit")
    corner = page.actions().move_to_element_with_offset(page.find(".plot"), 234, 226)
    page.answered(corner.click_and_hold().move_by_offset(100, 100).release().perform)
    assert page.find(".paper").size == {"width": 500, "height": 500}
    page.choose("x-scale", "biex")
    ticks = widget.view["axes"][0]["ticks"]
    page.answered(lambda: page.find("input[name=x-width]").send_keys("\ue014"))
    assert widget.view["axes"][0]["ticks"] != ticks
    page.choose("style", "contour")
    page.choose("control", "Activation_8")
    assert len(page.texts(".cells .contour")) >= 10 <= len(page.texts(".control .contour"))
    assert widget.gates == before and page.counts() == counts


def test_a_workspace_goes_through_the_editor_and_back(shared, show):
    folder = shared / "data/flowatlas_tissues"
    cells, tree = ck.io.read_study(folder / "samples.csv"), ck.io.read_gates(folder / "workspace.wsp")
    widget, page = show(cells[cells.obs["tissue"] != "Lung"].copy(), tree)
    page.select("CD8")
    page.answered(page.find("input[name=grid]").click)
    assert len(page.texts(".tile")) == 3 and len(page.texts(".tile.adjusted")) == 2
    page.answered(page.find(".tile.adjusted").click)
    assert_counts_match(page, cells, tree, "423_Donor_Liver_022")
    page.drag((0.25, 0.7), (0.3, 0.75))
    assert widget.gates != tree
    assert_counts_match(page, cells, widget.gates, "423_Donor_Liver_022")
    page.press("Apply to all")
    assert not page.texts(".tile.adjusted")
    assert widget.gates.gates_of("428_Donor_Lung_029.fcs") == tree.gates_of("428_Donor_Lung_029.fcs")
    page.press("Undo")
    page.press("Undo")
    page.draw("polygon", "new", (0.6, 0.6), (0.9, 0.6), (0.9, 0.9), (0.6, 0.6))
    page.press("Delete")
    assert widget.gates == ck.io.read_gates(widget.file) == tree
    counts = ck.get.gate_counts(ck.tl.gate(cells, widget.gates, copy=True))
    stored = [tree.files[f"{row.sample}.fcs"].counts[tree.find(row.label)] for row in counts.itertuples()]
    assert len(stored) == 120 and list(counts["count"]) == stored


@pytest.fixture
def notebook(shared, tmp_path):
    """Start JupyterLab in a folder of its own, and give the address of a notebook in it."""
    require("jupyterlab")
    prepared(shared)[::10].copy().write_h5ad(tmp_path / "cells.h5ad")
    blank = {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None}
    content = {
        "cells": [{**blank, "source": source} for source in CELLS],
        "metadata": {"kernelspec": {"name": "python3", "display_name": "Python 3"}},
        "nbformat": 4,
        "nbformat_minor": 4,
    }
    (tmp_path / "draw.ipynb").write_text(json.dumps(content))
    folders = {f"JUPYTER_{name}_DIR": str(tmp_path / name) for name in ("CONFIG", "DATA", "RUNTIME")}
    token = secrets.token_hex()
    environment = os.environ | folders | {"JUPYTER_TOKEN": token, "IPYTHONDIR": str(tmp_path / "ipython")}
    environment["PYTHONPATH"] = str(Path(ck.__file__).parents[1])
    options = """--no-browser --allow-root --ip=127.0.0.1 --port=0 --expose-app-in-browser
        --LabApp.news_url=None --LabApp.extension_manager=readonly
        --LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"""
    with (tmp_path / "server.log").open("w") as log:
        command = [sys.executable, "-m", "jupyterlab", *options.split()]
        server = subprocess.Popen(command, cwd=tmp_path, env=environment, stdout=log, stderr=log)
    try:
        record, deadline = tmp_path / "RUNTIME" / f"jpserver-{server.pid}.json", time.monotonic() + PATIENCE
        while not (record.exists() and record.read_text().endswith("}")):
            assert server.poll() is None and time.monotonic() < deadline, Path(log.name).read_text()
            time.sleep(0.2)
        yield f"http://127.0.0.1:{json.loads(record.read_text())['port']}/lab/tree/draw.ipynb?token={token}"
    finally:
        server.terminate()
        server.wait(PATIENCE)


def test_in_jupyterlab_keys_stay_in_the_editor_and_work_outlives_the_kernel(notebook, browser, tmp_path):
    page = Page(browser)

    def lab(script):
        return browser.execute_script(f"const panel = window.jupyterapp?.shell.currentWidget; {script}")

    def run_cell(number):
        page.wait(lambda: lab("return panel?.sessionContext?.session?.kernel?.status") == "idle")
        lab(f"panel.content.activeCellIndex = {number}; jupyterapp.commands.execute('notebook:run-cell')")

    browser.get(notebook)
    run_cell(0)
    page.wait(lambda: page.find("td") and page.find("image"))
    page.draw("polygon", "", (0.1, 0.6), (0.5, 0.6), (0.3, 0.95), (0.1, 0.6))
    page.keys("CD8 T", ENTER)
    for selector in "select[name=parent]", ".tree", "button":
        page.find(selector).send_keys("xdd")
    page.choose("parent", "CD8 T")
    assert lab("return panel.content.widgets.length") == 2
    counts = page.counts()
    page.wait(lambda: "drawn_gates" in page.find(".saved").text)
    browser.save_screenshot(tmp_path / "lab.png")

    lab("panel.sessionContext.restartKernel().then(() => (window.restarted = true))")
    page.wait(lambda: page.is_silent() and lab("return window.restarted"))
    assert "drawn_gates" in page.find(".notice").text
    browser.save_screenshot(tmp_path / "restarted.png")
    run_cell(0)
    page.wait(lambda: "Going on" in "".join(page.texts(".saved")))
    assert page.counts() == counts
    run_cell(1)
    page.wait((tmp_path / "gates.json").exists)
    assert list(ck.io.read_gates(tmp_path / "gates.json")) == ["CD8 T"]
