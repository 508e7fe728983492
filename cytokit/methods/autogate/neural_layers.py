"""Small neural networks in numpy: layers that know their gradients, and RMSprop with early stopping."""

from collections.abc import Callable, Iterable
from copy import deepcopy
from typing import Any

import numpy as np

from cytokit._core.storage import Storable

#: Pairs of a parameter array and the gradient of the loss with respect to it.
Gradients = list[tuple[np.ndarray, np.ndarray]]
#: Takes the gradient at a layer's output, adds its parameters' to the list, and returns that at its input.
Backward = Callable[[np.ndarray, Gradients], np.ndarray]
#: Takes a batch's outputs and its row numbers, and returns the loss and its gradient at the outputs.
Loss = Callable[[np.ndarray, np.ndarray], tuple[float, np.ndarray]]


class Layer(Storable):
    """One step of a network."""

    def forward(self, inputs: np.ndarray, training: bool) -> tuple[np.ndarray, Backward]:
        """Return the outputs, and the function that takes a gradient back through this step."""
        raise NotImplementedError

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        """Return the outputs of a trained layer."""
        return self.forward(inputs, False)[0]


class Dense(Layer):
    """An affine map with an L2 ``penalty``. It starts as Glorot and Bengio's, or normal with ``sd``."""

    def __init__(
        self, n_in: int, n_out: int, rng: np.random.Generator, penalty: float = 0, sd: float | None = None
    ) -> None:
        start = rng.uniform(-1, 1, (n_in, n_out)) * (6 / (n_in + n_out)) ** 0.5
        self.weights = (start if sd is None else rng.normal(0, sd, start.shape)).astype(np.float32)
        self.bias, self.penalty = np.zeros(n_out, np.float32), penalty

    def forward(self, inputs: np.ndarray, training: bool) -> tuple[np.ndarray, Backward]:
        def backward(gradient: np.ndarray, found: Gradients) -> np.ndarray:
            found.append((self.weights, inputs.T @ gradient + 2 * self.penalty * self.weights))
            found.append((self.bias, gradient.sum(axis=0)))
            return gradient @ self.weights.T

        return inputs @ self.weights + self.bias, backward


class Relu(Layer):
    """``max(0, x)``."""

    def forward(self, inputs: np.ndarray, training: bool) -> tuple[np.ndarray, Backward]:
        return np.maximum(inputs, 0), lambda gradient, _: gradient * (inputs > 0)


class Softplus(Layer):
    """``log(1 + exp(x))``."""

    def forward(self, inputs: np.ndarray, training: bool) -> tuple[np.ndarray, Backward]:
        outputs = np.maximum(inputs, np.log1p(np.exp(np.clip(inputs, -30, 30))))
        return outputs, lambda gradient, _: gradient * -np.expm1(-outputs)


class BatchNorm(Layer):
    """Standardises by the batch's statistics in training, and by their running means afterwards."""

    def __init__(self, width: int) -> None:
        self.gain, self.variance = np.ones(width, np.float32), np.ones(width, np.float32)
        self.bias, self.mean = np.zeros(width, np.float32), np.zeros(width, np.float32)
        self.batches = 0

    def forward(self, inputs: np.ndarray, training: bool) -> tuple[np.ndarray, Backward]:
        mean, variance = (inputs.mean(axis=0), inputs.var(axis=0)) if training else (self.mean, self.variance)
        if training:
            self.batches += 1
            pace = max(0.1, 1 / self.batches)
            self.mean += pace * (mean - self.mean)
            self.variance += pace * (variance - self.variance)
        scale = (variance + 1e-3) ** -0.5
        standard = (inputs - mean) * scale

        def backward(gradient: np.ndarray, found: Gradients) -> np.ndarray:
            for_gain, for_bias = (gradient * standard).sum(axis=0), gradient.sum(axis=0)
            found += [(self.gain, for_gain), (self.bias, for_bias)]
            return self.gain * scale * (gradient - (for_bias + standard * for_gain) / len(inputs))

        return standard * self.gain + self.bias, backward


class Network(Layer):
    """Layers in a row. A ``residual`` network adds its input to its output."""

    def __init__(self, *layers: Layer, residual: bool = False) -> None:
        self.layers, self.residual = list(layers), residual

    def forward(self, inputs: np.ndarray, training: bool) -> tuple[np.ndarray, Backward]:
        outputs, steps = inputs, []
        for layer in self.layers:
            outputs, step = layer.forward(outputs, training)
            steps.append(step)

        def backward(gradient: np.ndarray, found: Gradients) -> np.ndarray:
            passed = gradient
            for step in reversed(steps):
                passed = step(passed, found)
            return passed + gradient if self.residual else passed

        return outputs + inputs if self.residual else outputs, backward


def train(
    network: Network,
    inputs: np.ndarray,
    loss: Loss,
    rng: np.random.Generator,
    *,
    rates: Iterable[float],
    batch_size: int,
    patience: int,
) -> Network:
    """Run an epoch of RMSprop for each learning rate, and keep the network that is best on a held-out tenth.

    It stops after ``patience`` epochs without improvement.
    """
    held_out, rows = np.split(rng.permutation(len(inputs)), [-(-len(inputs) // 10)])
    best, best_loss, best_epoch = deepcopy(network), loss(network(inputs[held_out]), held_out)[0], 0
    mean_squares: Any = 0
    for epoch, rate in enumerate(rates):
        for batch in np.array_split(rng.permutation(rows), -(-len(rows) // batch_size)):
            outputs, backward = network.forward(inputs[batch], True)
            found: Gradients = []
            backward(loss(outputs, batch)[1], found)
            flat = np.concatenate([gradient.ravel() for _, gradient in found])
            mean_squares = 0.9 * mean_squares + 0.1 * flat**2 + 1e-20
            steps, at = rate * flat / (np.sqrt(mean_squares) + 1e-7), 0
            for parameter, _ in found:
                parameter -= steps[at : (at := at + parameter.size)].reshape(parameter.shape)
        if (now := loss(network(inputs[held_out]), held_out)[0]) < best_loss:
            best, best_loss, best_epoch = deepcopy(network), now, epoch
        if epoch - best_epoch >= patience:
            break
    return best
