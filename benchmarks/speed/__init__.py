"""Every public function beside its fastest peer: ``python -m benchmarks.speed``. A module an area."""

import pkgutil
from importlib import import_module

from benchmarks.speed._race import CASES


def all_cases():
    for module in pkgutil.iter_modules(__path__):
        if not module.name.startswith("_"):
            import_module(f"{__name__}.{module.name}")
    return CASES
