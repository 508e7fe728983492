"""A tree with every kind of gate, placed where a study's cells are."""

import numpy as np

from cytokit.methods import gates as g


def every_kind(cells, markers):
    """Draw on the values of three markers in ``X``, with one gate adjusted in the last sample."""
    x, y, z = markers
    (x1, x2, x3), (y1, y2, y3), (z1, z2, _) = (
        np.quantile(cells[:, name].X.astype(float), [0.1, 0.6, 0.97]) + np.array([-1e-3, 1e-3, 2e-3])
        for name in markers
    )
    tree = g.GateTree()
    tree.add("most", g.Polygon(x, y, [(x1, y1 - 1), (x3 + 1, y1), (x3, y3 + 1), (x2, y3), (x1 - 1, y2)]))
    tree.add_quadrants(x, z, (x2, z2), "most", names=["Q1", "Q2", "Q3", "Q4"])
    tree.add("dim/mid <&>", g.Range(y, y1, y2), "most")
    spread = np.array([x3 - x1, y3 - y1]) / 3
    tree.add("oval", g.Ellipse([x, y], (x2, y2), np.outer(spread, spread) * [[1, 0.4], [0.4, 1]]), "most")
    tree.add("outside", g.Not(g.Range(z, z1, z2)))
    tree.add("box", g.Rectangle({x: (x1, x3), y: (None, y3), z: (z1, None)}))
    tree.add("mixed", g.And(g.Or("Q1", "Q3"), g.Not("dim/mid <&>")), "most")
    tree.add("neither", g.Not("Q2", "Q4"), "most")
    tree.add("γδ", g.Range(x, x1), "mixed")
    tree.adjust("γδ", cells.obs["sample"].iloc[-1], g.Range(x, x2))
    return tree
