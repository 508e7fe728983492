"""What fitting and evaluating share: the pipelines, the subjects and their outcomes."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from cytokit._core.errors import InputError
from cytokit.methods.outcome import FEATURES, METHODS, MODELS, Features, Outcome, Pipeline
from cytokit.tl._outcome.features import Measurement, resolve_features
from cytokit.tl._outcome.study import Data, is_table
from cytokit.tl._outcome.subjects import StudyOptions, Subjects
from cytokit.tl._outcome.target import OutcomeTarget


def resolve_pipeline(method: Any, seed: int, groupby: str | None = None, **parts: Any) -> Pipeline:
    """Make a pipeline from a name or a configured one. A model or features alone replace the default's."""
    if isinstance(method, str) and method in MODELS | FEATURES:
        method = (MODELS | FEATURES)[method]()
    if method is not None and not isinstance(method, str | Pipeline):
        method = Pipeline(**{"features" if isinstance(method, Features) else "model": method})
    pipeline = METHODS.resolve(method, seed=seed, **parts)
    if groupby is not None:
        chosen = parts.get("features") or hasattr(pipeline.features, "groupby")
        pipeline.features = resolve_features(
            pipeline.features if chosen else "frequencies", pipeline.random_state, groupby
        )
    pipeline.parts()  # refuses a wrong name before any long work
    return pipeline


@dataclass
class Task:
    """A study's subjects and the outcomes to predict: one, or one for each of several classes."""

    subjects: Subjects
    target: OutcomeTarget
    outcomes: list[Outcome]

    @classmethod
    def open(
        cls, data: Data, pipelines: list[Pipeline], target: OutcomeTarget, options: StudyOptions
    ) -> Self:
        """Open a study for some pipelines, and check its outcomes."""
        table = is_table(data)
        labels = {
            getattr(resolve_features(each.features, 0, table=table), "groupby", None) for each in pipelines
        }
        if len(labels := labels - {None}) > 1:
            raise InputError(
                "These pipelines use different groupby columns. Evaluate them one by one, with n_tried=."
            )
        keys = [key for key in (target.time_key, target.event_key, target.label_key) if key is not None]
        subjects = options.open(data, is_table=table, groupby=next(iter(labels), None), outcome=keys)
        return cls(subjects, target, target.read(subjects))

    def check_horizon(self, horizon: float | None) -> None:
        """Refuse a time at which no AUC can be taken."""
        outcome = self.outcomes[0]
        if horizon is not None and not outcome.is_class and not all(map(np.any, outcome.extremes(horizon))):
            raise InputError(
                f"horizon is {horizon}, but needs events before it and subjects followed past it."
            )

    def features(self, pipeline: Pipeline) -> Features:
        """Make a pipeline's feature method, not yet fitted."""
        return resolve_features(
            pipeline.features, pipeline.random_state, table=self.subjects.study.reading.is_table
        )

    def measurement(self, pipeline: Pipeline, training: np.ndarray | None = None) -> Measurement:
        """Define a pipeline's populations on the samples of the training subjects; by default, of all."""
        study = self.subjects.study
        training = np.ones(len(self.subjects.names), bool) if training is None else training
        cohort = study.cohort.subset(self.subjects.samples_of(training, pipeline.tubes))
        return Measurement(
            study.reading, self.subjects.grouping, self.features(pipeline).fit(cohort), pipeline.tubes
        )
