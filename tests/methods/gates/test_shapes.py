from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.path import Path

import cytokit as ck
from cytokit.methods import gates as g
from cytokit.methods.gates import display

SCALES = [g.Linear(1e4, 500), g.Log(1e4, 5), g.Fasinh(1e4, 4, 1), g.Hyperlog(1e4, 1, 4.5, 0.5)]


@dataclass
class Points:
    xy: np.ndarray

    def values(self, axis):
        return np.array(self.xy, float)[:, "xy".index(axis.channel)]


@given(st.integers(0, 1000), st.integers(3, 12))
def test_polygons_agree_with_matplotlib_even_where_they_cross_themselves(seed, n_vertices):
    rng = np.random.default_rng(seed)
    vertices, points = rng.normal(size=(n_vertices, 2)), rng.normal(size=(500, 2))
    found = g.Polygon("x", "y", vertices).contains(Points(points))
    np.testing.assert_array_equal(found, Path(vertices).contains_points(points))


def test_edges():
    points = Points([(0, 0), (2, 2), (2, 1), (1, 2), (1, 1), (3, 2), (np.nan, 1), (-np.inf, 1)])
    square = g.Polygon("x", "y", [(0, 0), (2, 0), (2, 2), (0, 2)])
    assert square.contains(points).tolist() == [1, 1, 1, 1, 1, 0, 0, 0]
    assert g.Rectangle({"x": (0, 2), "y": (0, 2)}).contains(points).tolist() == [1, 0, 0, 0, 1, 0, 0, 0]
    assert g.Range("x", high=1).contains(points).tolist() == [1, 0, 0, 0, 0, 0, 0, 1]
    assert g.Ellipse("xy", (1, 1), np.eye(2)).contains(points).tolist() == [0, 0, 1, 1, 1, 0, 0, 0]


@given(st.lists(st.tuples(st.integers(-2, 2), st.integers(-2, 2)), min_size=1))
def test_quadrants_share_out_every_cell_once(points):
    inside = [
        g.Quadrant("x", "y", (0, 1), signs).contains(Points(points)) for signs in ("++", "+-", "-+", "--")
    ]
    assert (np.sum(inside, axis=0) == 1).all()


def test_cells_beyond_the_end_of_an_axis_count_as_on_it():
    points = Points([(-500, 0), (5, 0), (500, 0)])
    assert g.Range(g.Axis("x", ends=(0, 100)), -1, 10).contains(points).tolist() == [1, 1, 0]


def test_units_change_how_a_polygon_is_written_but_not_its_cells():
    scale, vertices = g.Arcsinh(150), np.array([(-100, 50), (9000, 300), (500, 20_000)])
    points = Points(scale.inverse(np.random.default_rng(0).uniform(-1, 6, (500, 2))))
    on_scale = g.Polygon(g.Axis("x", scale), g.Axis("y", scale), scale.forward(vertices))
    as_measured = g.Polygon(*(g.Axis(name, scale, units="instrument") for name in "xy"), vertices)
    assert 50 < on_scale.contains(points).sum() < 450
    np.testing.assert_array_equal(on_scale.contains(points), as_measured.contains(points))


def test_an_ellipses_outline_is_its_edge():
    ellipse = g.Ellipse("xy", (1, 2), [(4, 1.5), (1.5, 1)], 3)
    offsets = ellipse.outline() - (1, 2)
    assert ellipse.contains(Points((1, 2) + 0.999 * offsets)).all()
    assert not ellipse.contains(Points((1, 2) + 1.001 * offsets)).any()


@pytest.mark.parametrize("scale", SCALES, ids=repr)
def test_scales_reach_one_at_their_top_and_can_be_undone(scale):
    values = np.geomspace(0.01, 1e7, 50)
    values = values if isinstance(scale, g.Log) else np.r_[-values, values]
    assert scale.forward(1e4) == pytest.approx(1)
    np.testing.assert_allclose(scale.inverse(scale.forward(values)), values, rtol=1e-8)


@pytest.mark.parametrize("scale", [None, *SCALES, g.Logicle(), g.Arcsinh()], ids=repr)
def test_pixels_are_even_on_the_scale_and_ticks_keep_apart(scale):
    values = np.r_[np.random.default_rng(0).lognormal(5, 2, 2000), -np.inf, np.inf]
    axis = display.with_ends(g.Axis("x", scale), [values], np.empty(0))
    edges = display.from_fraction(axis, np.linspace(0, 1, 101))
    expected = np.clip(display.to_fraction(axis, values) * 100, 0, 99).astype(int)
    np.testing.assert_array_equal(display.find_pixels([np.r_[values, np.nan]], [edges]), [*expected, -1])
    places = np.sort(display.to_fraction(axis, np.array(list(display.ticks(axis)[0]))))
    assert len(places) >= 3 and np.diff(places).min() > 0.08


def test_more_detectors_than_dyes_are_unmixed_by_least_squares():
    spectra = np.array([[1, 0.5, 0.1], [0.1, 0.6, 1]])
    weights = g.Spillover(spectra, ("a", "b", "c"), ("FITC", "PE")).unmix("PE")
    assert np.array([30, 70]) @ spectra @ list(weights.values()) == pytest.approx(70)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: g.Range("CD3", 3, 1), "CD3 runs backwards"),
        (lambda: g.Range("CD3", np.nan), "CD3"),
        (lambda: g.Rectangle({"CD3": 2}), "range for each axis"),
        (lambda: g.Rectangle(["CD3", "CD4"]), "range for each axis"),
        (lambda: g.Polygon("x", "y", [(0, 0), (1, 1)]), "at least 3"),
        (lambda: g.Polygon("x", "y", [(0, 0), (1, 1), (1,)]), "n x 2 finite"),
        (lambda: g.Ellipse("xy", (0, 0), [(1, 2), (2, 1)]), "positive definite"),
        (lambda: g.Polygon(g.Axis("x", g.Log(), units="instrument"), "y", np.eye(3, 2)), "log scale of x"),
        (lambda: g.Quadrant("x", "y", (0, 0), "+"), "signs="),
        (lambda: g.Axis("x", "logicle"), "scale="),
        (lambda: g.Axis("x", compensation=np.eye(2)), "Spillover"),
        (lambda: g.Spillover(np.ones((2, 2)), "ab").unmix("a"), "singular"),
        (lambda: g.And(), "names of populations"),
    ],
)
def test_bad_gates_are_refused(make, cause):
    with pytest.raises(ck.InputError, match=cause):
        make()


def test_ticks_within_one_decade_do_not_crowd():
    axis = g.Axis("DNA", scale=g.Arcsinh(5), ends=(4.1, 8.2))  # from 150 to 9,000
    places = np.sort(display.to_fraction(axis, np.array(list(display.ticks(axis, 0.1)[0]))))
    assert len(places) > 1 and np.diff(places).min() > 0.15
