"""Gates as JSON. Axes and matrices, which many gates share, are written once and referred to by number."""

import json
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from typing import Any, TypeVar

import numpy as np

from cytokit._core.errors import InputError
from cytokit.methods.gates.axes import Axis, Ratio, Spillover
from cytokit.methods.gates.logic import And, Boolean, Not, Or, Population
from cytokit.methods.gates.scales import Fasinh, Hyperlog, Linear, Log
from cytokit.methods.gates.shapes import Ellipse, Polygon, Rectangle
from cytokit.methods.gates.source_files import SourceFile
from cytokit.methods.scales import SCALES

T = TypeVar("T")

FORMAT_VERSION = 1

# Files name these by their classes, so the names are for keeps.
_CLASSES: list[Any] = [Rectangle, Polygon, Ellipse, And, Or, Not, Population, Axis, Ratio, Spillover]
_CLASSES += [SourceFile, Linear, Log, Fasinh, Hyperlog, *SCALES.values()]
_KINDS = {kind.__name__: kind for kind in _CLASSES}


def dumps(content: object) -> str:
    """Write gates, and any tuples and dicts around them."""
    shared: dict[object, int] = {}
    definitions: list[object] = []

    def encode(value: Any) -> Any:
        if isinstance(value, str | float | None):
            return value
        if isinstance(value, Axis | Spillover):
            if value not in shared:
                definitions.append(describe(value))
                shared[value] = len(definitions) - 1
            return {"shared": shared[value]}
        if is_dataclass(value):
            return describe(value)
        if isinstance(value, dict):
            return {"pairs": [encode(pair) for pair in value.items()]}
        if isinstance(value, tuple):
            return [encode(item) for item in value]
        return value.item() if isinstance(value, np.generic) else value

    def describe(value: Any) -> dict[str, Any]:
        if type(value) not in _KINDS.values():
            raise InputError(
                f"A {type(value).__name__} cannot be saved: only cytokit's gates and scales can."
            )
        entries = {field.name: encode(getattr(value, field.name)) for field in fields(value)}
        return {"kind": type(value).__name__, **entries}

    encoded = encode(content)
    return json.dumps({"cytokit_gates": FORMAT_VERSION, "shared": definitions, "content": encoded})


def loads(text: str | bytes, finish: Callable[[Any], T]) -> T:
    """Read what `dumps` wrote, and hand it to ``finish``."""
    shared: list[object] = []

    def decode(value: Any) -> Any:
        match value:
            case list():
                return tuple(map(decode, value))
            case {"kind": name, **entries}:
                kind, arguments = _KINDS[name], {str(key): decode(item) for key, item in entries.items()}
                return kind(*arguments["operands"]) if issubclass(kind, Boolean) else kind(**arguments)
            case {"shared": number}:
                return shared[number]
            case {"pairs": pairs}:
                return dict(decode(pairs))
        return value

    try:
        document = json.loads(text)
        if document["cytokit_gates"] > FORMAT_VERSION:
            raise InputError("These gates were saved by a newer cytokit. Upgrade cytokit to open them.")
        for definition in document["shared"]:
            shared.append(decode(definition))
        return finish(decode(document["content"]))
    except InputError:
        raise
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise InputError("These are not gates saved by cytokit, or they are damaged.") from error
