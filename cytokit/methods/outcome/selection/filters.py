"""Selection that looks at one feature at a time, and so can work through a table in blocks."""

from dataclasses import dataclass

import numpy as np

from cytokit._core.errors import InputError, missing, require_count
from cytokit._core.method import Method
from cytokit.methods.outcome.adjusted import fit_each_adjusted
from cytokit.methods.outcome.cox import standardise
from cytokit.methods.outcome.survival import Outcome
from cytokit.methods.outcome.table import FeatureTable


@dataclass(kw_only=True)
class Selector(Method):
    """A step that narrows down the features."""

    def select(self, table: FeatureTable, outcome: Outcome, candidates: np.ndarray) -> np.ndarray:
        """Return the numbers of the candidates that are kept, best first."""
        raise NotImplementedError


def best(scores: np.ndarray, table: FeatureTable, candidates: np.ndarray, count: int) -> np.ndarray:
    """Give the positions of the highest scores. Of equal ones, the phenotype of fewest markers is first."""
    require_count("n_features", count)
    at = np.flatnonzero(scores >= np.partition(scores, -min(count, len(scores)))[-min(count, len(scores))])
    return at[np.lexsort((table.complexity(candidates[at]), -scores[at].astype(np.float32)))][:count]


@dataclass(kw_only=True)
class CoxScreen(Selector):
    """The features that do best in a Cox model of their own. Missing values take the feature's mean.

    Any clinical covariates are in every one of those models.

    Parameters
    ----------
    n_features
        The number to keep.
    test
        Rank by the ``"likelihood_ratio"`` test, as FloReMi does, or by the quicker ``"score"`` test.
    complete
        Discard features that are missing in any subject who had the event, as FloReMi does.
    """

    name = "cox"

    n_features: int = 1000
    test: str = "likelihood_ratio"
    complete: bool = False

    def select(self, table: FeatureTable, outcome: Outcome, candidates: np.ndarray) -> np.ndarray:
        statistics = self.statistics(table, outcome, candidates)
        at = best(statistics, table, candidates, self.n_features)
        if statistics[at[0]] < 0:
            raise InputError("Every feature is missing in some subject with the event. Set complete=False.")
        return candidates[at[statistics[at] >= 0]]

    def statistics(self, table: FeatureTable, outcome: Outcome, candidates: np.ndarray) -> np.ndarray:
        """Give each candidate's chi-squared statistic, or -1 if it is discarded."""
        if self.test not in (tests := ("likelihood_ratio", "score")):
            raise missing("test", self.test, tests)

        def screen(values: np.ndarray) -> np.ndarray:
            result = np.full(values.shape[1], -1.0)
            usable = ~(self.complete & np.isnan(values[outcome.event].sum(axis=0)))
            values = values if usable.all() else values.compress(usable, axis=1)
            fits = fit_each_adjusted(values, outcome, score_only=self.test == "score")
            result[usable] = fits.score_test if self.test == "score" else fits.likelihood_ratio
            return result

        return table.map(screen, candidates, "Screening features")


@dataclass(kw_only=True)
class CorrelationFilter(Selector):
    """Go down the ranking of the step before, and keep features that say something new.

    FloReMi's script keeps its first two features untested; here the second is tested too.

    Parameters
    ----------
    threshold
        A feature is kept if its absolute Pearson correlation with every one kept so far is below this.
    n_features
        The most features to keep.
    """

    name = "correlation"
    citation = "Van Gassen et al. 2016, Cytometry A 89:22"

    threshold: float = 0.2
    n_features: int = 13

    def select(self, table: FeatureTable, outcome: Outcome, candidates: np.ndarray) -> np.ndarray:
        require_count("n_features", self.n_features)
        scores = standardise(table.whole(candidates, 100_000, "CorrelationFilter"))[0]
        open_ = scores.any(axis=0)
        kept: list[int] = []
        while open_.any() and len(kept) < self.n_features:
            kept.append(at := int(open_.argmax()))
            open_ &= np.abs(scores[:, at] @ scores) < self.threshold * len(scores)
            open_[at] = False
        return candidates[kept or [0]]


@dataclass(kw_only=True)
class SignalToNoise(Selector):
    """The features whose means differ most between two groups, against the sum of their standard deviations.

    Parameters
    ----------
    n_features
        The number to keep.
    groups
        ``"event"`` compares subjects with and without the event, and so ignores how long the censored were
        followed. ``"early"`` compares the earlier half of the events with those known to be free then.
    """

    name = "snr"

    n_features: int = 5
    groups: str = "event"

    def select(self, table: FeatureTable, outcome: Outcome, candidates: np.ndarray) -> np.ndarray:
        if self.groups not in (choices := ("event", "early")):
            raise missing("grouping", self.groups, choices)
        cases, controls = (outcome.event, ~outcome.event) if self.groups == "event" else outcome.extremes()
        if not controls.any():
            cases, controls = outcome.extremes()  # nobody was censored

        def ratio(values: np.ndarray) -> np.ndarray:
            scores = standardise(values)[0]
            sides = scores[cases], scores[controls]
            noise = sum(side.std(axis=0, ddof=len(side) > 1) for side in sides)
            return np.abs(sides[0].mean(axis=0) - sides[1].mean(axis=0)) / np.maximum(noise, 1e-9)

        return candidates[
            best(table.map(ratio, candidates, "Ranking features"), table, candidates, self.n_features)
        ]
