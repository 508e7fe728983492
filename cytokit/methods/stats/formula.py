"""Reading a formula such as ``~ batch + condition * genotype + (1 | patient)``."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from cytokit._core.errors import InputError, listing, missing

EXAMPLE = "'~ patient + condition'"
_BLOCK = re.compile(r"\+?\s*\(\s*1\s*\|\s*`?([^()`]+?)`?\s*\)")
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
    """The fixed terms, and the column whose samples are correlated, if any."""

    terms: tuple[Term, ...]
    block: str | None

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
        """Every column that is read, the block included."""
        return self.fixed_columns + ([self.block] if self.block else [])

    def plus_labels(self, column: str) -> "Formula":
        """Add a column of labels as a further term."""
        factor = Factor(f"C({column})", (column,), declared_labels=True)
        return replace(self, terms=(*self.terms, (factor,)))

    def __str__(self) -> str:
        parts = [spell(term) for term in self.terms if term]
        block = [f"(1 | {self.block})"] if self.block else []
        return "~ " + " + ".join(([] if () in self.terms else ["0"]) + parts + block)


def spell(term: Term) -> str:
    """Write a term as in a formula."""
    return ":".join(factor.text for factor in term)


def parse_formula(text: str, available: Iterable[object], block: str | None = None) -> Formula:
    """Read a formula over the ``available`` columns, with a block given in it or beside it."""
    if not isinstance(text, str):
        raise InputError(f"The design must be a formula such as {EXAMPLE}, not a {type(text).__name__}.")
    columns = [name for name in available if isinstance(name, str)]
    blocks = sorted({*_BLOCK.findall(text), *([block] if block else [])})
    if len(blocks) > 1:
        raise InputError(f"A design can have one block, not {listing(blocks)}. Make the others fixed terms.")
    formula = Formula(_read_terms(text, columns), blocks[0] if blocks else None)
    for name in formula.columns:
        if name not in columns:
            raise missing("column", name, columns)
    if formula.block in formula.fixed_columns:
        raise InputError(
            f"{formula.block!r} is both a term of the design and its block. Keep one of the two."
        )
    return formula


def _read_terms(text: str, columns: list[str]) -> tuple[Term, ...]:
    import formulaic

    try:
        parsed = formulaic.Formula(_quote(_BLOCK.sub("", text), columns))
    except (formulaic.errors.FormulaicError, SyntaxError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"Cannot read the design {text!r}. Write it like {EXAMPLE}. {reason}") from None
    if not isinstance(parsed, formulaic.SimpleFormula):
        raise InputError(
            f"Cannot read the design {text!r}. Write it like {EXAMPLE}, with nothing before the '~', "
            "and a block as '+ (1 | patient)'."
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
