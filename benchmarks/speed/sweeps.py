"""Comparisons that repeat another function, and have no peer."""

from functools import partial

import cytokit as ck
from benchmarks.speed._race import Race, case, study


@case("benchmark.compression")
def compression(size):
    return Race(partial(ck.benchmark.compression, study(size), "label"))


@case("benchmark.labelling_scaling")
def labelling_scaling(size):
    return Race(partial(ck.benchmark.labelling_scaling, study(size), "label", methods=["lda"]))
