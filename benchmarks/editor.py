"""How long the gate editor takes to answer a drag, on one sample of a million events.

The events of FlowSOM's mouse spleen are drawn again and again with 2% noise. A drag is timed from the
command to the JSON that goes back with every outline, count and picture; and to the end of the work,
when the gates are saved and the medians have followed. ``--cpu`` adds up the time of all threads
instead, which other programs disturb less.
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
clock = time.process_time if "--cpu" in sys.argv else time.perf_counter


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
    times = []

    def note(change):
        json.dumps(change["new"])
        times.append(clock())

    widget.observe(note, "view")
    start = clock()
    widget._receive(widget, {"action": action, **details}, [])
    widget.unobserve(note, "view")
    assert not widget.view["message"], widget.view["message"]
    return 1000 * (np.array([times[0], clock()]) - start)


def drags(widget, path):
    send(widget, "select", path=path)
    handles = next(each["handles"] for each in widget.view["populations"] if each["path"] == path)
    return [
        send(widget, "move", path=path, points=np.add(handles, n / 2000).tolist())
        for n in range(N_DRAGS, 0, -1)
    ]


def report(name, times):
    answers, ends = np.transpose(times)
    print(f"| {name} | {np.median(answers):.0f} | {answers.max():.0f} | {np.median(ends):.0f} |")


def main(folder):
    cells, tree = million()
    print("| drag | answer (ms) | slowest answer | with medians and saving |\n|---|--:|--:|--:|")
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


if __name__ == "__main__":
    with TemporaryDirectory() as name:
        main(Path(name))
