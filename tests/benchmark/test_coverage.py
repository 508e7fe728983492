import inspect

import cytokit as ck
from benchmarks.speed import all_cases


def test_every_public_function_is_timed():
    spaces = "io", "pp", "tl", "get", "pl", "workflow", "benchmark", "datasets"
    public = {
        f"{space}.{name}"
        for space in spaces
        for name in getattr(ck, space).__all__
        if inspect.isfunction(getattr(getattr(ck, space), name))
    }
    downloads = {"datasets.table", "datasets.fetch", "datasets.load"}
    assert public - downloads == {case.name.partition(",")[0] for case in all_cases()}
