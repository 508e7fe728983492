"""How much a forest relies on each feature."""

import numpy as np

from cytokit._core.parallel import map_chunks
from cytokit.methods.blocks.jit import bare_kernel, frozen
from cytokit.methods.outcome.models.log_rank_trees import TREES_PER_TASK, TreeArrays, next_state
from cytokit.methods.outcome.survival import Outcome


def permutation_importance(
    trees: TreeArrays, draws: np.ndarray, values: np.ndarray, outcome: Outcome, rng: np.random.Generator
) -> np.ndarray:
    """Give, as a z-score over trees, the out-of-bag concordance that is lost by shuffling each feature."""
    order, events, starts, _ = outcome.risk_sets
    outlasted_by = np.zeros(len(order), np.int64)
    outlasted_by[events] = starts
    values, out_of_bag = frozen(values[order]), frozen(draws[:, order] == 0, bool)
    seeds = rng.integers(2**31, size=len(draws))

    def shuffle(part: slice) -> np.ndarray:
        sums, seen = np.zeros((2, values.shape[1])), np.full(values.shape[1], -1)
        _shuffle(
            values,
            outlasted_by,
            out_of_bag[part],
            seeds[part],
            sums,
            seen,
            np.zeros((3, len(order)), np.int64),
            np.zeros(len(order), np.float32),
            *(array[part] for array in vars(trees).values()),
        )
        return sums

    mean, square = np.sum(map_chunks(shuffle, len(draws), TREES_PER_TASK), axis=0) / len(draws)
    return mean / np.sqrt(np.maximum(square - mean**2, 1e-18) / len(draws))


@bare_kernel
def _shuffle(
    values: np.ndarray,
    outlasted_by: np.ndarray,
    out_of_bag: np.ndarray,
    seeds: np.ndarray,
    sums: np.ndarray,
    seen: np.ndarray,
    numbers: np.ndarray,
    scores: np.ndarray,
    feature: np.ndarray,
    child: np.ndarray,
    threshold: np.ndarray,
    value: np.ndarray,
) -> None:
    rows, donors, rivals = numbers[0], numbers[1], numbers[2]  # rivals: out-of-bag subjects who outlast one
    for tree in range(len(seeds)):
        count, pairs, state = 0, 0, seeds[tree]
        for row in range(len(values)):
            if out_of_bag[tree, row]:
                rows[count], donors[count], rivals[count] = row, row, count if outlasted_by[row] else 0
                while rivals[count] and rows[rivals[count] - 1] >= outlasted_by[row]:
                    rivals[count] -= 1
                pairs, count = pairs + rivals[count], count + 1
        intact = 0
        for split in range(-1, child.shape[1] if pairs else -1):  # -1 shuffles nothing
            column = feature[tree, split] if split >= 0 else -1
            if split >= 0:
                if child[tree, split] == 0 or seen[column] == tree:
                    continue
                seen[column] = tree
                for at in range(1, count):
                    state = next_state(state)
                    other = state * (at + 1) >> 31
                    donors[at], donors[other] = donors[other], donors[at]
            margin = 0
            for at in range(count):
                node = 0
                while child[tree, node]:
                    row = donors[at] if feature[tree, node] == column else rows[at]
                    node = child[tree, node] + (values[row, feature[tree, node]] > threshold[tree, node])
                score = scores[at] = np.float32(value[tree, node])
                for rival in range(rivals[at]):
                    margin += (score > scores[rival]) - 1 * (score < scores[rival])
            if split < 0:
                intact = margin
            else:
                sums[0, column] += (intact - margin) / (2 * pairs)
                sums[1, column] += ((intact - margin) / (2 * pairs)) ** 2
