"""Every function of io, pp and tl has an example in its docstring, and it runs."""

import doctest
import inspect
import re

import pytest

import cytokit as ck

FUNCTIONS = {
    f"{namespace}.{name}": function
    for namespace in ("io", "pp", "tl")
    for name, function in inspect.getmembers(getattr(ck, namespace), inspect.isfunction)
    if name in getattr(ck, namespace).__all__
}


def read_example(name):
    text = inspect.getdoc(FUNCTIONS[name]).partition("Examples\n--------")[2]
    test = doctest.DocTestParser().get_doctest(text, {"ck": ck}, name, None, 0)
    return test, "".join(line.source for line in test.examples if not line.options.get(doctest.SKIP))


def test_every_function_has_an_example_that_calls_it():
    assert [name for name in FUNCTIONS if f"ck.{name}(" not in read_example(name)[1]] == []


def needs_real_data(name):
    return bool(re.search(r"datasets\.(fetch|load)", read_example(name)[1]))


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * needs_real_data(name)) for name in FUNCTIONS]
)
def test_the_example_runs(name, request, tmp_path, monkeypatch):
    if needs_real_data(name):
        request.getfixturevalue("shared")  # so that nothing is downloaded
    monkeypatch.chdir(tmp_path)
    assert not doctest.DocTestRunner(verbose=False).run(read_example(name)[0]).failed
