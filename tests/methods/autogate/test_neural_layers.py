import numpy as np
import pytest

from cytokit.methods.autogate.neural_layers import BatchNorm, Dense, Network, Relu, Softplus


def test_every_gradient_is_the_slope_of_the_loss():
    rng = np.random.default_rng(0)
    block = Network(BatchNorm(4), Relu(), Dense(4, 4, rng), residual=True)
    network, inputs = Network(Dense(3, 4, rng), Softplus(), block, Dense(4, 2, rng)), rng.normal(size=(30, 3))

    def loss():
        return (network.forward(inputs, True)[0] ** 2).sum() / 2

    outputs, backward = network.forward(inputs, True)
    backward(outputs, found := [])
    assert len(found) == 8
    for parameter, gradient in found:
        parameter.flat[0] += 1e-4
        above = loss()
        parameter.flat[0] -= 2e-4
        assert (above - loss()) / 2e-4 == pytest.approx(gradient.flat[0], rel=0.01, abs=0.01)
        parameter.flat[0] += 1e-4
