"""A page for each public function and class, and the tables that lead to them."""

import inspect
from types import ModuleType

import cytokit as ck

SPACES = "io", "pp", "tl", "get", "pl", "workflow", "benchmark", "datasets"
#: The tasks that offer a choice of methods, in the order of an analysis, with the function that takes them.
TASKS = {
    "batch": ("Batch correction", "pp.correct_batch"),
    "supercells": ("Supercells", "tl.supercells"),
    "cluster": ("Clustering", "tl.cluster"),
    "annotate": ("Naming cells from a marker table", "tl.annotate"),
    "autogate": ("Naming cells from gated samples", "tl.autogate"),
    "transfer": ("Naming cells from CITE-seq", "tl.transfer_labels"),
    "outcome": ("Outcome prediction", "tl.fit_outcome"),
}


def pages() -> dict[str, str]:
    """Return the text of each page, by its path."""
    spaces = {space: getattr(ck, space) for space in SPACES}
    tasks = {f"methods.{task}": getattr(ck.methods, task) for task in ck.methods.TASKS}
    tasks = {name: module for name, module in tasks.items() if hasattr(module, "__all__")}
    texts = {"index.rst": _index(spaces), "methods.rst": _methods(tasks)}
    homes = {}
    for space, module in (spaces | tasks).items():
        texts[f"{space}.rst"] = _listing(space, module)
        for name, member in _public(module).items():
            repeated = homes.setdefault(member, space) != space
            texts[f"{_path(space, name)}.rst"] = _page(space, name, member, repeated)
    return {f"reference/{name}": text for name, text in texts.items()}


def _public(module: ModuleType) -> dict[str, object]:
    members = {name: getattr(module, name) for name in module.__all__}
    return {name: one for name, one in members.items() if inspect.isfunction(one) or inspect.isclass(one)}


def _path(space: str, name: str) -> str:
    # Windows and macOS would take Run and run for one file.
    return f"{space}/{name}" + "-class" * name[0].isupper()


def _index(spaces: dict[str, ModuleType]) -> str:
    return _join(
        _title("Functions"),
        "After ``import cytokit as ck``, every function is in one of these groups. "
        ":doc:`/docs/data-model` explains the arguments that many of them share.",
        _table(("group", "what"), [(f":doc:`{name}`", _summary(one)) for name, one in spaces.items()]),
        _hidden_menu(spaces),
    )


def _methods(tasks: dict[str, ModuleType]) -> str:
    parts = [
        _title("Methods"),
        'Choose a method by its name, as in ``ck.tl.cluster(cells, method="flowsom")``. To set its '
        "options, pass its class instead, as in ``method=ck.methods.cluster.FlowSOM(...)``. "
        "``ck.methods.table()`` gives these tables in Python.",
    ]
    by_task = dict(list(ck.methods.table().groupby("task")))
    for task in sorted(by_task, key=list(TASKS).index):
        title, function = TASKS[task]
        rows = [
            (
                f"``{row.method}``" + " (default)" * row.default,
                f":py:class:`~cytokit{row.estimator.removeprefix('ck')}`",
                f"{row.summary} {row.citation}",
            )
            for row in by_task[task].itertuples()
        ]
        parts += [
            _title(title, "-"),
            f"For ``ck.{function}``.",
            _table(("``method=``", "class", "what"), rows),
        ]
    rows = [(f":doc:`{name}`", _summary(one)) for name, one in tasks.items()]
    return _join(*parts, _title("All classes", "-"), _table(("group", "what"), rows), _hidden_menu(tasks))


def _listing(space: str, module: ModuleType) -> str:
    rows = [(f":doc:`{name} <{_path(space, name)}>`", _summary(one)) for name, one in _public(module).items()]
    return _join(
        _title(f"ck.{space}"),
        f".. currentmodule:: cytokit.{space}",
        inspect.getdoc(module),
        _table(("name", "what"), rows),
    )


def _page(space: str, name: str, member: object, repeated: bool) -> str:
    body = f".. autofunction:: {name}"
    if inspect.isclass(member):
        body = f".. autoclass:: {name}\n   :members:\n   :inherited-members: tuple, dict"
        body += "\n   :exclude-members: name, scaling, get_params, set_params"
    if repeated:
        body += "\n   :no-index:"
    # Orphans stay out of the menu, which would otherwise have hundreds of entries on every page.
    return _join(
        ":orphan:",
        _title(f"ck.{space}.{name}"),
        f".. currentmodule:: cytokit.{space}",
        body,
        f"See also the rest of :doc:`../{space}`, and the :doc:`shared arguments "
        f"</docs/{'plots' if space == 'pl' else 'data-model'}>`.",
    )


def _summary(member: object) -> str:
    return inspect.getdoc(member).partition("\n")[0]


def _title(text: str, line: str = "=") -> str:
    return f"{text}\n{line * len(text)}"


def _table(header: tuple[str, ...], rows: list[tuple[str, ...]]) -> str:
    lines = ["   * - " + "\n     - ".join(row) for row in [header, *rows]]
    return "\n".join([".. list-table::", "   :header-rows: 1", "", *lines])


def _hidden_menu(names: dict[str, ModuleType]) -> str:
    return "\n   ".join([".. toctree::", ":hidden:", "", *names])


def _join(*parts: str) -> str:
    return "\n\n".join(parts) + "\n"
