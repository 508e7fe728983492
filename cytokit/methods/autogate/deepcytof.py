"""DeepCyTOF: a denoising autoencoder, a small classifier, and a residual network that calibrates samples."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from cytokit._core.errors import InputError
from cytokit._core.log import logger, progress
from cytokit.methods.autogate.base import Classify, GateClassifier
from cytokit.methods.autogate.neural_layers import (
    BatchNorm,
    Dense,
    Layer,
    Loss,
    Network,
    Relu,
    Softplus,
    train,
)
from cytokit.methods.blocks.labelling import UNKNOWN, likeliest, softmax, typical_rows
from cytokit.methods.blocks.neighbours import nearest_neighbours

_BATCH = 128
_WIDTH = 25
_MMD_BATCH = 500
#: Epochs are at least this long, so that a small reference gets as many steps as a usual one.
_SHORTEST_EPOCH = 10_000


@dataclass(kw_only=True)
class DeepCyTOF(GateClassifier):
    """DeepCyTOF: denoise, train a small network on the most typical sample, and calibrate the others to it.

    It follows the authors' code, but takes values that are already transformed, and calibrates at the
    learning rate of 1e-3 that the code once had: at its present 1e-5 the network stays the identity.
    Calibration lasts at most 30 epochs, where the authors allow 500.

    Parameters
    ----------
    hidden
        The classifier's layers. ``None`` is the published 12, 6 and 3 units for up to five populations,
        widened in proportion for more.
    choose_reference
        Train only on the gated sample whose covariance is nearest the others', rather than on all.
    denoise
        Fill in spurious zeros with an autoencoder. It learns from cells with at most one zero, and is
        skipped if there are too few of those, or if the data have no zeros to fill in.
    calibrate
        Map each new sample onto the reference by minimising their maximum mean discrepancy. That also
        pulls its populations' frequencies towards the reference's.
    epochs
        The most passes over the training cells.
    max_cells
        The most cells to train on.
    rejection
        A cell whose largest probability is below this is unknown.
    novelty
        Also leave cells unknown that lie outside their population's range. This is cytokit's addition.
    """

    name: ClassVar[str] = "deepcytof"
    citation: ClassVar[str] = "Li et al. 2017, Bioinformatics 33:3423"

    hidden: tuple[int, ...] | None = None
    choose_reference: bool = True
    denoise: bool = True
    calibrate: bool = True
    epochs: int = 80
    max_cells: int = 30_000
    rejection: float = 0.4

    def _fit(
        self,
        values: np.ndarray,
        labels: np.ndarray,
        weights: np.ndarray,
        samples: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        if len(values) < 20:
            raise InputError(f"DeepCyTOF needs at least 20 gated cells, not {len(values)}. Use method='lda'.")
        n_classes = int(labels.max()) + 1
        self.denoiser_ = Network()
        if self.denoise:
            self.denoiser_ = self._train_denoiser(values[typical_rows(weights, self.max_cells, rng)], rng)
        rows = np.arange(len(values))
        if self.choose_reference:
            rows = np.flatnonzero(samples == most_typical_sample(values, weights, samples))
            if absent := len(np.unique(labels)) - len(np.unique(labels[rows])):
                logger.warning(
                    "DeepCyTOF's reference sample lacks %d of the populations. To learn from all samples, "
                    "pass method=DeepCyTOF(choose_reference=False).",
                    absent,
                )
        rows = rows[typical_rows(weights[rows], self.max_cells, rng)]
        clean, labels = self.denoiser_(values[rows]), labels[rows]
        self.mean_, self.sd_ = clean.mean(axis=0), np.maximum(clean.std(axis=0), 1e-6)
        standard = (clean - self.mean_) / self.sd_
        self.anchor_cells_ = rng.permutation(standard)[: 10 * _MMD_BATCH]

        def cross_entropy(logits: np.ndarray, batch: np.ndarray) -> tuple[float, np.ndarray]:
            chances, truth = softmax(logits), (np.arange(len(batch)), labels[batch])
            loss = -np.log(chances[truth]).mean()
            chances[truth] -= 1
            return loss, chances / len(batch)

        layers: list[Layer] = []
        width = values.shape[1]
        for units in self.hidden or [int(np.ceil(units * max(1, n_classes / 5))) for units in (12, 6, 3)]:
            layers += [Dense(width, units, rng, 1e-4), Softplus()]
            width = units
        network = Network(*layers, Dense(width, n_classes, rng))
        self.classifier_ = self._train(network, standard, cross_entropy, rng, "Training DeepCyTOF")

    def _train_denoiser(self, values: np.ndarray, rng: np.random.Generator) -> Network:
        zeros = (values == 0).sum(axis=1)
        clean, n_markers = values[zeros <= 1], values.shape[1]
        if len(clean) < 1000 or zeros.mean() < 0.01 * n_markers:
            return Network()

        def squared_error(outputs: np.ndarray, batch: np.ndarray) -> tuple[float, np.ndarray]:
            errors = outputs - clean[batch]
            return (errors**2).mean(), 2 * errors / errors.size

        network = Network(
            *(Dense(n_markers, _WIDTH, rng, 1e-2), Relu(), Dense(_WIDTH, _WIDTH, rng, 1e-2), Relu()),
            Dense(_WIDTH, n_markers, rng, 1e-2),
        )
        return self._train(network, clean * (rng.random(clean.shape) > 0.2), squared_error, rng, "Denoising")

    def _train(
        self, network: Network, inputs: np.ndarray, loss: Loss, rng: np.random.Generator, title: str
    ) -> Network:
        stretch = min(40, -(-_SHORTEST_EPOCH // len(inputs)))
        rates = [1e-3 / 2 ** (epoch // (50 * stretch)) for epoch in range(self.epochs * stretch)]
        return train(
            network, inputs, loss, rng, rates=progress(rates, title), batch_size=_BATCH, patience=25 * stretch
        )

    def _adapt(self, probe: np.ndarray) -> Classify:
        def prepare(values: np.ndarray) -> np.ndarray:
            return (self.denoiser_(values) - self.mean_) / self.sd_

        calibration = Network()
        if self.calibrate:
            rng, cells = self._rng(), prepare(probe)
            accepted = cells[likeliest(softmax(self.classifier_(cells)), self.rejection)[0] != UNKNOWN]
            if min(len(accepted), len(self.anchor_cells_)) >= _MMD_BATCH:
                calibration = calibrate(rng.permutation(accepted)[: 10 * _MMD_BATCH], self.anchor_cells_, rng)
        return lambda values: likeliest(
            softmax(self.classifier_(calibration(prepare(values)))), self.rejection
        )


def most_typical_sample(values: np.ndarray, weights: np.ndarray, samples: np.ndarray) -> int:
    """Find the sample whose covariance has the least mean Frobenius distance to the others'."""
    numbers, sizes = np.unique(samples, return_counts=True)
    numbers = numbers[np.argsort(-sizes, kind="stable")]  # two samples always tie: take the larger
    covariances = np.array(
        [np.cov(values[samples == n].T, aweights=weights[samples == n], ddof=0).ravel() for n in numbers]
    )
    return int(numbers[np.argmin([np.linalg.norm(covariances - own, axis=1).mean() for own in covariances])])


def calibrate(cells: np.ndarray, reference: np.ndarray, rng: np.random.Generator) -> Network:
    """Train a residual network, at first the identity, to give ``cells`` the reference's distribution."""
    n_markers = cells.shape[1]
    width = max(float(np.median(nearest_neighbours(reference[:1000], 19)[1])), 1e-3)
    batches = np.array_split(reference, -(-len(reference) // _MMD_BATCH))
    own_terms = [_kernel(batch, batch, width)[0] for batch in batches]

    def discrepancy(outputs: np.ndarray, rows: np.ndarray) -> tuple[float, np.ndarray]:
        chosen = rows[0] % len(batches)  # random, but the same at every look at the held-out cells
        (within, push), (between, pull) = (
            _kernel(outputs, other, width) for other in (outputs, batches[chosen])
        )
        loss = max(within - 2 * between + own_terms[chosen], 1e-12) ** 0.5
        return loss, (push - pull) / loss

    def block() -> Network:
        return Network(
            *(BatchNorm(n_markers), Relu(), Dense(n_markers, _WIDTH, rng, 1e-2, sd=1e-5)),
            *(BatchNorm(_WIDTH), Relu(), Dense(_WIDTH, n_markers, rng, 1e-2, sd=1e-5)),
            residual=True,
        )

    rates = [1e-3 / 10 ** (epoch // 15) for epoch in range(30)]
    network = Network(block(), block(), block())
    return train(network, cells, discrepancy, rng, rates=rates, batch_size=_MMD_BATCH, patience=20)


def _kernel(cells: np.ndarray, others: np.ndarray, width: float) -> tuple[float, np.ndarray]:
    """Average the Gaussian kernels of half, once and twice ``width`` over all pairs; also its gradient."""
    cells, others = cells / (2 * width), others / (2 * width)
    squares = (cells**2).sum(axis=1)[:, None] + (others**2).sum(axis=1) - 2 * cells @ others.T
    wide = np.exp(-np.minimum(squares, 20))
    middle = np.square(np.square(wide))
    narrow = np.square(np.square(np.maximum(middle, 1e-8)))
    slopes = wide + 4 * middle + 16 * narrow
    gradient = (slopes @ others - slopes.sum(axis=1, keepdims=True) * cells) / (width * squares.size)
    return float((wide + middle + narrow).mean()), gradient
