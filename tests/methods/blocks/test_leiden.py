import igraph
import leidenalg
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from benchmarks._tools import mixture
from cytokit.methods.blocks.graphs import fuzzy_graph, merge_nodes
from cytokit.methods.blocks.leiden import leiden
from cytokit.methods.blocks.neighbours import nearest_neighbours


def random_graph(n_nodes, density, seed):
    rng = np.random.default_rng(seed)
    upper = np.triu(rng.integers(1, 4, (n_nodes, n_nodes)) * (rng.random((n_nodes, n_nodes)) < density))
    return csr_array((upper + upper.T).astype(np.float32))


@pytest.mark.parametrize("resolution", [0.3, 1, 3])
def test_is_as_modular_as_leidenalg(resolution):
    graph = fuzzy_graph(*nearest_neighbours(mixture(800, 5, 6).X, 14))
    network = igraph.Graph.Weighted_Adjacency(graph.toarray(), "max")
    options = {"weights": "weight", "resolution_parameter": resolution}

    def by_leidenalg(seed):
        kind = leidenalg.RBConfigurationVertexPartition
        return leidenalg.find_partition(network, kind, seed=seed, **options).membership

    def by_us(seed):
        return leiden(graph, np.random.default_rng(seed), resolution=resolution).tolist()

    ours, theirs = (
        np.mean([network.modularity(run(seed), "weight", resolution) for seed in range(3)])
        for run in (by_us, by_leidenalg)
    )
    assert ours > theirs - 0.003


@given(st.integers(1, 80), st.sampled_from([0, 0.02, 0.06, 0.5]), st.integers(0, 99))
def test_every_community_is_connected(n_nodes, density, seed):
    graph = random_graph(n_nodes, density, seed)
    labels = leiden(graph, np.random.default_rng(seed))
    within = graph.toarray() * (labels[:, None] == labels)
    assert connected_components(within)[0] == labels.max() + 1


def test_merged_nodes_total_their_links():
    graph, groups = random_graph(40, 0.2, 0), np.arange(40) % 7
    member = np.eye(7)[groups]
    np.testing.assert_array_equal(merge_nodes(graph, groups).toarray(), member.T @ graph.toarray() @ member)
