import igraph
import numpy as np
import pytest

from benchmarks._tools import mixture
from cytokit.methods.blocks.graphs import (
    fuzzy_graph,
    jaccard,
    louvain,
    memberships,
    neighbour_graph,
    weigh_nodes,
)
from cytokit.methods.blocks.neighbours import nearest_neighbours
from cytokit.methods.cluster.dip import dip, is_unimodal

VALUES = mixture(800, 5, 6).X


def test_jaccard_equals_the_sets():
    neighbours, _ = nearest_neighbours(VALUES, 10)
    sets = [set(row) for row in neighbours]
    expected = [
        [len(own & sets[to]) / len(own | sets[to]) for to in row]
        for own, row in zip(sets, neighbours, strict=True)
    ]
    np.testing.assert_allclose(jaccard(neighbours), expected, rtol=1e-6)


def test_louvain_is_as_modular_as_igraphs():
    neighbours, _ = nearest_neighbours(VALUES, 15)
    graph = weigh_nodes(neighbour_graph(neighbours, jaccard(neighbours)), np.ones(800))
    network = igraph.Graph.Weighted_Adjacency(graph.toarray(), "undirected")
    ours = network.modularity(louvain(graph, np.random.default_rng(0), n_starts=4).tolist(), "weight")
    assert ours > network.community_multilevel("weight").modularity - 0.005


def test_fuzzy_graph_follows_umaps_definition():
    neighbours, distances = nearest_neighbours(VALUES, 14)
    strengths = memberships(distances)
    np.testing.assert_allclose(strengths[:, 0], 1)
    np.testing.assert_allclose(strengths.sum(axis=1), np.log2(15), rtol=5e-3)
    one_way = neighbour_graph(neighbours, strengths).toarray()
    either = 1 - (1 - one_way) * (1 - one_way.T)
    np.testing.assert_allclose(fuzzy_graph(neighbours, distances).toarray(), either, atol=1e-6)


def test_dip_has_its_known_extremes():
    assert dip(np.arange(50.0)) == 1 / 100
    assert dip(np.repeat([0.0, 1], 25)) == 0.25


@pytest.mark.parametrize("size", [20, 300])
def test_dip_test_rejects_one_uniform_sample_in_twenty(size):
    samples = np.random.default_rng(0).random((1000, size))
    assert 0.93 < np.mean([is_unimodal(sample) for sample in samples]) < 0.97
