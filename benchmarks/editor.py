"""How long the gate editor takes to answer a drag, on one sample of a million events.

The events of FlowSOM's mouse spleen are drawn again and again with 2% noise. A drag is timed from the
command to the JSON that goes back, with every count, median and picture, and the save to disk.
``--browser`` also times it in Chromium, from the release of the mouse to the redrawn page.
"""

import json
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from anndata import AnnData

import cytokit as ck
from benchmarks._tools import data_folder
from cytokit._study.records import join_records
from cytokit.methods import gates as g

N_EVENTS, N_DRAGS = 1_000_000, 10
STOPWATCH = """window.times = []; let start;
document.addEventListener("pointerup", () => (start = performance.now()), true);
new MutationObserver(() => requestAnimationFrame(() => times.push(performance.now() - start)))
  .observe(document.querySelector(".ck-gates"), { attributeFilter: ["data-revision"] });"""


def million():
    folder = data_folder() / "gating/flowjo_flowsom_mouse"
    mouse, rng = ck.io.read_fcs(folder / "68983.fcs"), np.random.default_rng(0)
    values = mouse.X[rng.integers(mouse.n_obs, size=N_EVENTS)]
    values *= 1 + 0.02 * rng.standard_normal(values.shape, np.float32)
    join_records(cells := AnnData(values, var=mouse.var, layers={"raw": values}), [mouse])
    ck.pp.compensate(cells)
    ck.pp.logicle(cells)
    return cells, ck.io.read_gates(folder / "gating.wsp")


def send(widget, action, **details):
    start = time.perf_counter()
    widget._receive(widget, {"action": action, **details}, [])
    json.dumps([widget.view, widget.pictures])
    assert not widget.view["message"], widget.view["message"]
    return 1000 * (time.perf_counter() - start)


def drags(widget, path):
    send(widget, "select", path=path)
    handles = next(each["handles"] for each in widget.view["populations"] if each["path"] == path)
    return [
        send(widget, "move", path=path, points=np.add(handles, n / 2000).tolist())
        for n in range(N_DRAGS, 0, -1)
    ]


def drags_in_browser(widget, folder):
    from tests.browser import Page, chromium, served

    with chromium(folder / "browser") as browser, served(widget) as address:
        browser.get(address)
        (page := Page(browser)).wait(lambda: page.find("td"))
        browser.execute_script(STOPWATCH)
        x, y = np.mean(widget.view["populations"][0]["handles"], axis=0)
        for n in range(N_DRAGS):
            page.drag((x, y), (x + 0.01 * (-1) ** n, y))
        return browser.execute_script("return times")


def report(name, times):
    print(f"| {name} | {np.median(times):.0f} | {max(times):.0f} |")


def main(folder):
    cells, tree = million()
    print("| drag | median (ms) | slowest (ms) |\n|---|--:|--:|")
    for kind, points in {
        "polygon": [(0.1, 0.1), (0.5, 0.05), (0.9, 0.1), (0.9, 0.5), (0.5, 0.9), (0.1, 0.9)],
        "rectangle": [(0.1, 0.1), (0.9, 0.9)],
        "ellipse": [(0.5, 0.5), (0.95, 0.5), (0.5, 0.95)],
        "quadrant": [(0.4, 0.4)],
    }.items():
        widget = ck.pl.draw_gates(cells, g.GateTree(), x="CD3", y="CD19", save_to=folder / f"{kind}.json")
        send(widget, "draw", kind=kind, points=points)
        report(f"one {kind} on logicle axes", drags(widget, widget.view["selected"]))
    widget = ck.pl.draw_gates(cells, tree, save_to=folder / "workspace.json")
    report("the T-cell gate of a FlowJo workspace", drags(widget, tree.find("T cells")))
    report(f"its first gate, which all {len(tree)} depend on", drags(widget, tree.paths[0]))
    if "--browser" in sys.argv:
        report("the same, in Chromium", drags_in_browser(widget, folder))


if __name__ == "__main__":
    with TemporaryDirectory() as name:
        main(Path(name))
