"""Reading a formula such as ``~ batch + condition * genotype + (1 | patient)``."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from cytokit._core.errors import InputError, missing

EXAMPLE = "'~ patient + condition'"
_BLOCK = re.compile(r"\+?\s*\(\s*1\s*\|\s*((?:`[^`]+`|[^()`])+?)\s*\)")
#: Formulas expand a power into every interaction, so a large one would never finish.
_HIGH_POWER = re.compile(r"(?:\*\*|\^)\s*(?:[6-9]|\d\d|\(|\d\s*(?:\*\*|\^))")
_CALL = re.compile(r"\w\([^()]*\)|`[^`]*`|\{[^{}]*\}")
_LONGEST = 2000
_AS_LABELS = re.compile(r"(?:C|factor|as\.factor)\(`?([^`,()]+)`?(?:,.*)?\)")
_NAMES = re.compile(r"""'[^']*'|"[^"]*"|`([^`]+)`|(?<![\w.])([^\W\d]\w*)(?![\w.(=])""")


@dataclass(frozen=True)
class Factor:
    """One variable of a formula: a column, ``C(column)``, or an expression such as ``log(dose)``."""

    text: str
    columns: tuple[str, ...]
    declared_labels: bool = False

    @property
    def computed(self) -> bool:
        """Whether it is an expression in numbers."""
        return not self.declared_labels and self.columns != (self.text,)


#: A product of factors. The empty one is the intercept.
Term = tuple[Factor, ...]


@dataclass(frozen=True)
class Formula:
    """The fixed terms, and the random ones: each a column, or several whose combinations are its levels."""

    terms: tuple[Term, ...]
    random: tuple[tuple[str, ...], ...] = ()

    @property
    def factors(self) -> list[Factor]:
        """Each factor, once."""
        return list(dict.fromkeys(factor for term in self.terms for factor in term))

    @property
    def fixed_columns(self) -> list[str]:
        """The columns that the terms read."""
        return list(dict.fromkeys(column for factor in self.factors for column in factor.columns))

    @property
    def columns(self) -> list[str]:
        """Every column that is read, those of random terms included."""
        return list(dict.fromkeys([*self.fixed_columns, *(name for term in self.random for name in term)]))

    def plus_random(self, *columns: str) -> "Formula":
        """Add a random intercept."""
        return replace(self, random=(*self.random, columns))

    def plus_labels(self, column: str) -> "Formula":
        """Add a column of labels as a further term."""
        factor = Factor(f"C({column})", (column,), declared_labels=True)
        return replace(self, terms=(*self.terms, (factor,)))

    def __str__(self) -> str:
        parts = [spell(term) for term in self.terms if term]
        block = [f"(1 | {':'.join(term)})" for term in self.random]
        return "~ " + " + ".join(([] if () in self.terms else ["0"]) + parts + block)


def spell(term: Term) -> str:
    """Write a term as in a formula."""
    return ":".join(factor.text for factor in term)


def parse_formula(
    text: str, available: Iterable[object], block: str | Sequence[str] | None = None
) -> Formula:
    """Read a formula over the ``available`` columns, with random terms given in it or beside it."""
    if not isinstance(text, str):
        raise InputError(f"The design must be a formula such as {EXAMPLE}, not a {type(text).__name__}.")
    bare = text[: _LONGEST + 1]
    while bare != (shorter := _CALL.sub("x", bare)):
        bare = shorter
    if len(text) > _LONGEST or _HIGH_POWER.search(bare) or bare.count("*") > 12:
        raise InputError(
            "The design has far too many terms. Name the few columns and interactions that matter."
        )
    columns = [name for name in available if isinstance(name, str)]
    blocks = [*_BLOCK.findall(text), *([block] if isinstance(block, str) else block or ())]
    random = {frozenset(term): term for name in blocks for term in _random_terms(name, columns)}
    formula = Formula(_read_terms(text, columns), tuple(random.values()))
    for name in formula.columns:
        if name not in columns:
            raise missing("column", name, columns)
    for name, *others in formula.random:
        if not others and name in formula.fixed_columns:
            raise InputError(f"{name!r} is both a term of the design and its block. Keep one of the two.")
    return formula


def _random_terms(text: str, columns: list[str]) -> list[tuple[str, ...]]:
    """Read ``patient``, ``patient:visit``, or ``site/patient``, which is ``site`` and ``site:patient``."""
    if text in columns:
        return [(text,)]
    terms, names = [], list[str]()
    for name, joint in re.findall(r"\s*(`[^`]+`|[^:/]+)\s*([:/]?)", text):
        names.append(name.strip().strip("`"))
        if joint != ":":
            terms.append(tuple(dict.fromkeys(names)))
    return terms or [(text,)]


def _read_terms(text: str, columns: list[str]) -> tuple[Term, ...]:
    import formulaic

    try:
        parsed = formulaic.Formula(_quote(_BLOCK.sub("", text), columns))
    except (formulaic.errors.FormulaicError, RecursionError, SyntaxError) as error:
        reason = str(error).partition("\n")[0]
        if "|" in _BLOCK.sub("", text):
            reason = "A random term is an intercept, as in '+ (1 | patient)' or '+ (1 | patient:visit)'."
        raise InputError(f"Cannot read the design {text!r}. Write it like {EXAMPLE}. {reason}") from None
    if not isinstance(parsed, formulaic.SimpleFormula):
        raise InputError(
            f"Cannot read the design {text!r}. Write it like {EXAMPLE}, with nothing before the '~'. "
            "A random term is an intercept, as in '+ (1 | patient)' or '+ (1 | patient:visit)'."
        )
    return tuple(
        tuple(
            _factor(factor.expr, factor.eval_method.value == "lookup", columns)
            for factor in term.factors
            if factor.eval_method.value != "literal"
        )
        for term in parsed
    )


def _quote(text: str, columns: list[str]) -> str:
    """Put backticks round names such as ``patient id`` or ``time-point``, where the user has not."""
    awkward = [name for name in columns if name[:1].isalpha() and not name.isidentifier()]
    if not awkward:
        return text
    names = "|".join(map(re.escape, sorted(awkward, key=len, reverse=True)))
    return re.sub(rf"`[^`]*`|(?<!\w)({names})(?!\w)", lambda found: f"`{found[0].strip('`')}`", text)


def _factor(text: str, is_name: bool, columns: list[str]) -> Factor:
    if is_name:
        return Factor(text, (text,))
    if declared := _AS_LABELS.fullmatch(text):
        return Factor(text, (declared[1],), declared_labels=True)
    names = [name for pair in _NAMES.findall(text) for name in pair if name]
    # If none is a column, the first is kept, to be reported as unknown.
    read = [name for name in names if name in columns] or names[:1] or [text]
    return Factor(text, tuple(dict.fromkeys(read)))
