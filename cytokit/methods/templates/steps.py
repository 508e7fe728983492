"""A template's rows, checked and put in an order in which they can run."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from inspect import signature
from itertools import product
from typing import Any

from cytokit._core.errors import InputError, listing, missing
from cytokit.methods.gates.shapes import Path
from cytokit.methods.gates.tree import endings
from cytokit.methods.templates.arguments import parse_arguments
from cytokit.methods.templates.mixtures import n_components
from cytokit.methods.templates.placers import CUTS, QUADRANTS, SHAPES

METHOD_NAMES = (*dict.fromkeys([*CUTS, *SHAPES]), "boundary", "refgate", "boolgate", "polyfunctions")
_OTHER_NAMES = {"ref": "refgate", "bool": "boolgate", "de": "flowdensity", "cytokine": "tail"}
_OTHER_NAMES |= {"quadgateseq": "quadseq", "quadsequential": "quadseq", "quadgatetmix": "quadtmix"}
PRIOR, STANDARDIZE = "priorflowclust", "standardizeflowset"
#: Arguments that change no gate in OpenCyto: for any method, and for some.
_IDLE = {
    "": ("plot", "filterid", "debug"),
    "mindensity": ("k", "neg", "pos"),
    "mindensity2": ("peaks",),
    "flowclust": ("quantile_interval", "criterion"),
    "tail": ("positive",),
}
#: Arguments that can only have OpenCyto's default.
_FIXED = {"trans": 0, "nu": 4, "nstart": 1, "min_count": -1, "max_count": -1, "method": "first_deriv"}
_SIDES = re.compile(r"\+/-|-/\+|\+|-")
#: In place of a sign: this axis is not cut.
UNCUT = "."
_MOST_FUNCTIONS = 8


@dataclass
class Step:
    """One row. Each of its ``names`` is a population, with a sign for each axis or one for a whole shape."""

    where: str
    names: dict[str, str]
    parent_name: str
    dims: list[str]
    method: str
    options: dict[str, Any]
    #: The populations that a ``refGate`` or ``boolGate`` names; the latter's may start with ``!``.
    operands: list[str]
    #: The columns that group samples, or the number of samples in a group.
    group_by: list[str] | int
    #: Whether a group's cells are pooled for one gate.
    collapse: bool
    preprocessing: str
    parent: Path = ()
    references: list[Path] = field(default_factory=list)

    @property
    def is_shape(self) -> bool:
        """Whether it makes regions, rather than a cut on each axis."""
        return len(next(iter(self.names.values()))) != len(self.dims) or self.method in (
            "boundary",
            *QUADRANTS,
        )


def parse_steps(row: Mapping[str, str], where: str) -> list[Step]:
    """Read a row, given as text under OpenCyto's column names. One with several parents is several steps."""
    dims = [dim.strip() for dim in re.split("[,;]", row["dims"]) if dim.strip()]
    method = re.sub(r"^gate|gate$|[12]d$", "", _plain(row["gating_method"]))
    method = _OTHER_NAMES.get(method, method)
    if method not in METHOD_NAMES:
        raise missing("gating_method", row["gating_method"], METHOD_NAMES)
    if method == "polyfunctions":
        return [step for own in _combinations(row) for step in parse_steps(own, where)]
    dims = [] if method == "boolgate" else dims
    if method != "boolgate" and len(dims) not in (1, 2):
        raise InputError(f"dims takes one or two markers, not {listing(dims)}.")
    names = _populations(row["alias"], row["pop"], dims, method)
    operands: list[str] = []
    options: dict[str, Any] = {}
    if method == "boolgate":
        operands, options = (
            re.split("[&|]", row["gating_args"]),
            {"signs": re.findall("[&|]", row["gating_args"])},
        )
    elif method == "refgate":
        operands = row["gating_args"].split(":")
    else:
        options = parse_arguments(row["gating_args"])
    operands = [operand.strip() for operand in operands]
    step = Step(
        where, names, "", dims, method, options, operands, *_pooling(row), _plain(row["preprocessing_method"])
    )
    if not operands:
        _check_options(step)
        _check_preprocessing(step, row)
    return [
        replace(step, parent_name=parent.strip(), names=dict(names)) for parent in row["parent"].split(",")
    ]


def in_order(steps: Sequence[Step]) -> list[Step]:
    """Put each step after its parent and the populations that it names, and fill in their paths."""
    known: dict[str, list[Path]] = {}
    ordered, waiting = [], list(steps)

    def needs(step: Step) -> list[str]:
        names = [step.parent_name, *(operand.lstrip("! ") for operand in step.operands)]
        return [re.sub("^/?(root(/|$))?", "", name, flags=re.IGNORECASE) for name in names]

    # OpenCyto also makes the positive side of each of a quadrant's cuts. We make those that rows name.
    unknown = {name.rpartition("/")[2] for step in steps for name in needs(step)}
    unknown -= {name for step in steps for name in step.names}
    for step in steps:
        if len(step.dims) == 2 and not step.is_shape and not step.operands:
            sides = zip(step.dims, ("+" + UNCUT, UNCUT + "+"), strict=True)
            step.names |= {f"{dim}+": signs for dim, signs in sides if f"{dim}+" in unknown}

    def find(name: str) -> list[Path]:
        found: list[Path] = known.get(name.casefold(), []) if name else [()]
        exact = [path for path in found if "/".join(path) == name]
        return exact or [path for path in found if name in endings(path)] or found

    while ready := next((step for step in waiting if all(map(find, needs(step)))), None):
        waiting.remove(ready)
        ordered.append(ready)
        ready.parent, *ready.references = (find(name)[0] for name in needs(ready))
        for name in ready.names:
            if (path := (*ready.parent, name)) in known.get(name.casefold(), []):
                raise InputError(f"{ready.where}: its parent has a population called {name!r} already.")
            for ending in endings(path):
                known.setdefault(ending.casefold(), []).append(path)
    defined = {name.casefold(): name for step in steps for name in step.names}
    for step in waiting:
        for name in needs(step):
            if not find(name) and not {name.casefold(), name.rpartition("/")[2].casefold()} & defined.keys():
                raise InputError(f"{step.where}: {missing('population', name, defined.values())}")
    if waiting:
        names = listing(name for step in waiting for name in step.names)
        raise InputError(
            f"{waiting[0].where}: {names} are defined by each other, or by paths that do not exist."
        )
    for step in ordered:
        for name in needs(step):
            if len(find(name)) > 1:
                raise InputError(
                    f"{step.where}: {name!r} could be any of {listing(map('/'.join, find(name)))}."
                )
    return ordered


def _populations(alias: str, pop: str, dims: list[str], method: str) -> dict[str, str]:
    signs = re.sub("[−–]", "-", pop)
    for dim in sorted(dims, key=len, reverse=True):  # older templates write "cd4+cd8-"
        signs = re.sub(re.escape(dim), "", signs, flags=re.IGNORECASE)
    sides = [side.split("/") for side in _SIDES.findall(signs)]
    whole = method in ("singlet", "boundary", "boolgate")
    allowed = {1} if whole else {1, len(dims)} if method in ("flowclust", "refgate") else {len(dims)}
    if method in QUADRANTS:
        if len(dims) != 2:
            raise InputError("A quadrant needs two dims.")
        if pop == "*":
            names = [name.strip() for name in alias.split(",")]
            if len(set(names)) == 4:
                return dict(zip(names, ("-+", "++", "+-", "--"), strict=True))
            alias, sides = "*", [["+", "-"]] * 2
    sides = sides or ([["+"]] if whole and not pop else [])
    if len(sides) not in allowed or (method == "singlet" and len(dims) != 2):
        wanted = (
            "+ or -, and dims the area and the height" if method == "singlet" else "a sign for each of dims"
        )
        raise InputError(f"pop needs {'+ or -' if whole and method != 'singlet' else wanted}, not {pop!r}.")
    patterns = ["".join(pattern) for pattern in product(*sides)]
    if alias in ("*", ""):
        stems = dims if len(sides) == len(dims) else ["".join(dims)]
        return {"".join(map(str.__add__, stems, pattern)): pattern for pattern in patterns}
    names = [name.strip() for name in alias.split(",")] if len(patterns) > 1 else [alias]
    if (
        len(names) == 1 < len(patterns)
    ):  # OpenCyto names a region's sides by the alias, and a cut's by its dims
        stems = dims if len(sides) == len(dims) else names
        names = ["".join(map(str.__add__, stems, pattern)) for pattern in patterns]
    if len(set(names)) != len(patterns):
        raise InputError(f"pop makes {len(patterns)} populations, so alias needs as many names, or *.")
    return dict(zip(names, patterns, strict=True))


def _plain(name: str) -> str:
    return re.sub("[^a-z0-9]", "", name.lower())


def _combinations(row: Mapping[str, str]) -> list[dict[str, str]]:
    """Write ``polyFunctions`` as a ``boolGate`` for each combination, named by its formula."""
    names = [name.strip() for name in row["gating_args"].split(":")]
    if not 2 <= len(names) <= _MOST_FUNCTIONS:
        raise InputError(f"polyFunctions takes 2 to {_MOST_FUNCTIONS} populations, as in IFNg:IL2:TNFa.")
    formulas = ["&".join(map(str.__add__, signs, names)) for signs in product(("", "!"), repeat=len(names))]
    return [
        {
            **row,
            "alias": formula.replace("/", ":"),
            "pop": "+",
            "gating_method": "boolGate",
            "gating_args": formula,
        }
        for formula in formulas
    ]


def _pooling(row: Mapping[str, str]) -> tuple[list[str] | int, bool]:
    collapse, group_by = row["collapseDataForGating"].lower(), row["groupBy"]
    is_pooled = collapse in ("true", "t", "yes", "y", "1")
    if not is_pooled and collapse not in ("", "false", "f", "no", "n", "0"):
        raise InputError(f"collapseDataForGating takes TRUE or FALSE, not {row['collapseDataForGating']!r}.")
    if re.fullmatch(r"[1-9]\d*(\.0)?", group_by):
        return int(float(group_by)), is_pooled
    return [column.strip() for column in group_by.split(":") if column.strip()], is_pooled


def _check_options(step: Step) -> None:
    known = ["min", "max", "subsample", "opencyto_minevents", *["subsample_pct"] * (step.method == "singlet")]
    if step.method != "boundary":
        parameters = signature((SHAPES if step.is_shape else CUTS)[step.method]).parameters.values()
        known += [parameter.name for parameter in parameters if parameter.kind == parameter.KEYWORD_ONLY]
    for option, value in list(step.options.items()):
        if option in _FIXED and option not in known and value != _FIXED[option]:
            raise InputError(f"{option} can only be {_FIXED[option]!r} here, not {value!r}.")
        if option in (*_IDLE[""], *_IDLE.get(step.method, ()), *_FIXED) or (
            value is None and option in known
        ):
            del step.options[option]
        elif option not in known:
            raise missing(f"{step.method} argument", option, known)
    if not step.options.get("positive", True) and len(step.dims) == 1 < len(step.names):
        raise InputError("With positive=FALSE, OpenCyto puts both sides of +/- below the cut. Leave it out.")


def _check_preprocessing(step: Step, row: Mapping[str, str]) -> None:
    """Refuse what cannot be done, and forget what OpenCyto's method would take no notice of."""
    if step.preprocessing not in ("", PRIOR, STANDARDIZE):
        raise InputError(
            f"The preprocessing {row['preprocessing_method']!r} is not available; prior_flowClust and "
            "standardize_flowset are. Clear that cell, and line samples up with ck.pp.correct_batch."
        )
    if (step.preprocessing, step.method) not in ((PRIOR, "flowclust"), (STANDARDIZE, "tail")):
        step.preprocessing = ""
    elif step.preprocessing == PRIOR:
        given = parse_arguments(row["preprocessing_args"])
        if others := [name for name in given if name not in ("k", "neg", "pos", "min", "max")]:
            raise missing("prior_flowClust argument", others[0], ["k", "neg", "pos", "min", "max"])
        if "k" in given or {"neg", "pos"} <= given.keys():
            if "k" not in step.options and not {"neg", "pos"} <= step.options.keys():
                step.options["k"] = n_components(**given)
            if n_components(**given) != n_components(**step.options):
                raise InputError("The prior and the gate need the same K.")
        step.options["prior_limits"] = {name: given[name] for name in ("min", "max") if name in given}
