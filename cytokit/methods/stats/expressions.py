"""Arithmetic in a design, such as ``log(dose + 1)``. It is read as a tree and never run as Python."""

import ast
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from cytokit._core.errors import InputError, listing

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.BitAnd: np.logical_and,
    ast.BitOr: np.logical_or,
}
#: numpy's, with or without ``np.`` before them.
_PLAIN = (
    *(
        "log",
        "log2",
        "log10",
        "log1p",
        "exp",
        "exp2",
        "sqrt",
        "cbrt",
        "square",
        "abs",
        "arcsinh",
        "sin",
        "cos",
    ),
    *("floor", "ceil", "minimum", "maximum", "power"),
)
#: formulaic's: centring and scaling, polynomials and splines.
_FITTED = "center", "scale", "standardize", "poly", "bs", "cr", "cs", "cc"
FUNCTIONS = ("C", "I", *_PLAIN, "exp10", *_FITTED)
_LARGEST_CURVE = 50


def compute(text: str, columns: Mapping[str, np.ndarray]) -> np.ndarray:
    """Compute an expression in columns of numbers, or refuse it if it holds anything but arithmetic."""
    known: dict[str, Any] = {**columns, "np.pi": np.pi}

    def plain_name(quoted: re.Match[str]) -> str:
        known[name := f"column_{len(known)}_"] = columns.get(quoted[1])
        return name

    def refusal(what: str) -> InputError:
        return InputError(
            f"Cannot compute {text} in the design: {what}. A design may use columns, numbers, arithmetic and "
            f"the functions {listing(FUNCTIONS, len(FUNCTIONS))}. Else add a column to the sheet."
        )

    def value(node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=bool() | None as switch):
                return switch
            case ast.Constant(value=int() | float() as number):
                return float(number)
            case ast.Name() | ast.Attribute() if known.get(ast.unparse(node)) is not None:
                return known[ast.unparse(node)]
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return [float(value(item)) for item in items]
            case ast.UnaryOp(op=operator, operand=operand) if type(operator) in _OPERATORS:
                return _OPERATORS[type(operator)](value(operand))
            case ast.BinOp(left, operator, right) | ast.Compare(left, [operator], [right]) if (
                type(operator) in _OPERATORS
            ):
                return 1.0 * _OPERATORS[type(operator)](value(left), value(right))
            case ast.Call(func, args, keywords):
                if (name := re.sub(r"^(np|numpy)\.", "", ast.unparse(func))) not in FUNCTIONS[1:]:
                    raise refusal(f"{name} is not a known function")
                return _call(
                    name, list(map(value, args)), {str(one.arg): value(one.value) for one in keywords}
                )
        raise refusal(f"{ast.unparse(node)} is not allowed")

    try:
        with np.errstate(all="ignore"):
            # In R, and so for most readers, ^ is a power.
            result = value(
                ast.parse(re.sub(r"`([^`]+)`", plain_name, text).replace("^", "**"), mode="eval").body
            )
        return np.asarray(result, float).reshape(len(next(iter(columns.values()))), -1)
    except InputError:
        raise
    except (ArithmeticError, LookupError, RecursionError, SyntaxError, TypeError, ValueError) as error:
        raise refusal(str(error).rstrip(".")) from None


def _call(name: str, args: list[Any], options: dict[str, Any]) -> Any:
    from formulaic.transforms import TRANSFORMS

    if name not in _FITTED:
        function = getattr(np, name) if name in _PLAIN else None
        if options or len(args) != (function.nin if function else 1):
            raise TypeError(f"{name} has the wrong arguments")
        return function(*args) if function else args[0] if name == "I" else np.power(10.0, args[0])

    def whole(item: Any) -> Any:
        return int(item) if isinstance(item, float) and item.is_integer() else item

    sizes = [options.get("df"), options.get("degree"), *(args[1:] if name in _FITTED[3:] else ())]
    if any(isinstance(size, float) and size > _LARGEST_CURVE for size in sizes):
        raise ValueError(f"a curve has at most {_LARGEST_CURVE} terms")
    result = TRANSFORMS[name](
        *map(whole, args), **{key: whole(item) for key, item in options.items()}, _state={}
    )
    return np.column_stack(list(result.values())) if isinstance(result, dict) else np.asarray(result)
