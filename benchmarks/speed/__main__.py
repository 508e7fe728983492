"""Time the cases, and print a row of a Markdown table for each.

Each cell has our seconds, the best of up to three calls after compilation, and in brackets how many times
faster that is than the peer. A star marks a peer that was given a share of the work, with its time scaled up.
The data are simulated: 10,000 or a million cells x 32 markers in 8 samples, or a million cells in 1,000
samples. The outcome cases have 100 or 1,000 subjects and 10 markers; each module gives its other exceptions.

Some calls do more than their peers, beside those that docs/benchmarks.md names. get.biaxial fits its axes and
reads each sample through its own matrix. get.density_thresholds follows R's density and smoothing spline.
io.write_gates stores the whole tree with a fingerprint. tl.expand checks that the cells still belong to the
supercells. tl.evaluate_batch_correction also clusters twice and makes silhouettes, densities and an MDS.
tl.sample_features stores how to measure new samples, and its k-means has three starts. The forest of classes
includes permutation importance. Writing many small FCS files is mostly writing their headers.
"""

import argparse
import contextlib
import io
import re
import time
import warnings

import matplotlib.pyplot as plt

from benchmarks._tools import seconds
from benchmarks.speed import all_cases
from benchmarks.speed._race import SIZES


def timed(case, size, options):
    """Give our seconds, and the peer's with a mark if they were scaled up."""
    race = case.prepare(SIZES[size])
    # The smallest size comes first, and its first call compiles both sides.
    settings = {"clock": options.clock, "patience": 2, "warm_up": size == case.sizes[0] == "10k"}
    ours = seconds(race.ours, race.setup, **settings)
    if race.theirs is None or options.alone:
        return f"{ours:.2g}"
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        theirs = seconds(race.theirs, race.their_setup or race.setup, **settings) / race.their_share
    ratio = theirs / ours
    return f"{ours:.2g} ({ratio:,.{int(ratio < 10)}f}×{'*' * (race.their_share < 1)})"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for areas or functions")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--alone", action="store_true", help="leave out the peers")
    parser.add_argument(
        "--cpu", dest="clock", action="store_const", const=time.process_time, default=time.perf_counter
    )
    options = parser.parse_args()
    plt.switch_backend("agg")
    print(f"| function | peer | {' | '.join(options.sizes)} |\n|---|---|{'--:|' * len(options.sizes)}")
    for case in all_cases():
        if re.search(options.pattern, f"speed.{case.area} {case.name}"):
            times = [timed(case, size, options) if size in case.sizes else "" for size in options.sizes]
            function, _, variant = case.name.partition(", ")
            print(
                f"| `{function}`{variant and ', '}{variant} | {case.peer} | {' | '.join(times)} |", flush=True
            )
            plt.close("all")
