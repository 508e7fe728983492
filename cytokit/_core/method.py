"""What every method has in common, and the registry that finds one by name."""

from copy import deepcopy
from dataclasses import dataclass, fields
from inspect import signature
from typing import Any, ClassVar, Self

import numpy as np

from cytokit._core.errors import InputError, missing
from cytokit._core.files import PathLike
from cytokit._core.storage import Storable, export


@dataclass(kw_only=True)
class Method(Storable):
    """An estimator in scikit-learn's style: options are fields, and fitted attributes end in ``_``."""

    #: What ``method=`` calls it: lower case, no punctuation.
    name: ClassVar[str]
    #: The publication that it follows; empty for a method of cytokit's own.
    citation: ClassVar[str] = ""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the options."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **params: Any) -> Self:
        """Change options."""
        for option, value in params.items():
            if option not in self.get_params():
                raise missing(f"{type(self).__name__} option", option, self.get_params())
            setattr(self, option, value)
        return self

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the options and the fit to a file that ``ck.io.read_model`` opens.

        Only ``overwrite`` replaces a file that cytokit did not write, or that was changed since.
        """
        export(self, path, overwrite=overwrite)


class Registry(dict[str, type[Method]]):
    """The methods for one task, by name. The first is the default."""

    def __init__(self, *methods: type[Method]) -> None:
        super().__init__({method.name: method for method in methods})

    def resolve(self, method: Any, *, seed: int | None = None, **options: Any) -> Any:
        """Make an estimator from a name, or copy the user's own, and set the options that are not ``None``.

        An estimator that has its own ``random_state`` keeps it.
        """
        if method is None:
            method = next(iter(self))
        if isinstance(method, str):
            name = "".join(filter(str.isalnum, method.lower()))
            if name not in self:
                raise missing("method", method, self)
            estimator = self[name]()
        elif hasattr(method, "get_params") and not isinstance(method, type):
            estimator = deepcopy(method)
        else:
            raise InputError(f"method= takes one of {list(self)} or an estimator object, not {method!r}.")
        params = estimator.get_params()
        given = {option: value for option, value in options.items() if value is not None}
        if unknown := given.keys() - params.keys():
            raise InputError(f"{describe(estimator)['method']} takes no {min(unknown)}=. Leave it out.")
        if "random_state" in params and params["random_state"] is None:
            given["random_state"] = seed
        return estimator.set_params(**given)


def describe(estimator: Any) -> dict[str, Any]:
    """Give an estimator's name, options and citation, for the record of a step."""
    ours = isinstance(estimator, Method)
    return {
        "method": estimator.name if ours else type(estimator).__name__,
        "options": estimator.get_params(deep=False),
        "citation": estimator.citation if ours else "",
    }


def weight_argument(estimator: Any, weights: np.ndarray) -> dict[str, np.ndarray]:
    """Pass supercell sizes to ``fit``, and refuse an estimator that would ignore them."""
    if (weights == 1).all():
        return {}
    if "sample_weight" not in signature(estimator.fit).parameters:
        raise InputError(
            f"{type(estimator).__name__}.fit takes no sample_weight, so it cannot honour supercell sizes. "
            "Use it on the cells, or drop obs['supercell_size'] to count every supercell once."
        )
    return {"sample_weight": weights}
