"""Scales for intensities. Each has ``forward`` and ``inverse``, which take arrays of any shape.

float32 stays float32; anything else is worked in float64.
"""

from cytokit.methods.scales.arcsinh import Arcsinh
from cytokit.methods.scales.base import LayerScale, Scale
from cytokit.methods.scales.biexponential import Biexponential
from cytokit.methods.scales.logicle import Logicle

SCALES: dict[str, type[Scale]] = {scale.name: scale for scale in (Arcsinh, Logicle, Biexponential)}

__all__ = ["SCALES", "Arcsinh", "Biexponential", "LayerScale", "Logicle", "Scale"]
