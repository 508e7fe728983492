"""A table of samples x features."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from anndata import AnnData

from cytokit._core import provenance, storage
from cytokit._core.adapter import Markers, Mask
from cytokit._core.errors import InputError
from cytokit._core.layers import spares_x
from cytokit._core.method import describe
from cytokit._core.parallel import use_cores
from cytokit._core.seeds import Rng, resolve_seed
from cytokit._formats.tables import Table
from cytokit.methods import cluster
from cytokit.methods.outcome import FEATURES, Clusters, Columns, Features, FlowType, Pipeline
from cytokit.methods.outcome.table import FREQUENCY, FeatureTable
from cytokit.tl._outcome.study import CohortReading, Data, Prepare, open_study
from cytokit.tl._outcome.subjects import StudyOptions, SubjectGrouping, Subjects

_SLOT = "features"
#: What a table of features shows of a subject's tubes.
TUBE_VIEWS = "each", "difference"


@dataclass
class Measurement(storage.Storable):
    """All that it takes to measure the same features in another study."""

    reading: CohortReading
    grouping: SubjectGrouping
    features: Features
    tubes: Any

    def open(
        self, data: Data, mask_obs: Mask = None, panel: Table | None = None, prepare: Prepare = None
    ) -> Subjects:
        """Open a new study as the first one was."""
        return self.grouping.subjects(open_study(data, self.reading, mask_obs, panel, prepare))

    def table(self, subjects: Subjects) -> FeatureTable:
        """Measure every feature."""
        return self._table(subjects, self.features.transform(subjects.study.cohort)[0])

    def columns(self, subjects: Subjects, features: np.ndarray) -> np.ndarray:
        """Measure only some features, numbered as in the whole table."""
        views, positions = np.divmod(features, len(self.features.statistics) * len(self.features.populations))
        wanted, positions = np.unique(positions, return_inverse=True)
        rows = self.features.transform(subjects.study.cohort, wanted)[0]
        return self._table(subjects, rows).columns(views * len(wanted) + positions)

    def to_anndata(self, subjects: Subjects) -> AnnData:
        """Measure every feature, and describe rows and columns."""
        rows, n_cells = self.features.transform(subjects.study.cohort)
        table = self._table(subjects, rows)
        every = np.arange(table.shape[1])
        obs, var = subjects.sheet(), table.describe(every)
        obs["n_cells"] = np.bincount(subjects.owners, n_cells)
        if isinstance(self.features, FlowType):
            var["code"] = self.features.phenotypes.codes[every % len(self.features.populations)]
        result = AnnData(table.columns(every), obs.rename_axis(None), var.rename_axis(None))
        if self.features.statistics == [FREQUENCY] and len(obs) == len(rows):
            result.layers["counts"] = np.rint(result.X * obs[["n_cells"]].to_numpy()).astype(np.int64)
        return result

    def _table(self, subjects: Subjects, rows: Any) -> FeatureTable:
        return FeatureTable(
            rows, subjects.views(self.tubes), self.features.populations, self.features.statistics
        )


@spares_x
def sample_features(
    adata: Data,
    method: Any = None,
    *,
    groupby: str | None = None,
    reference: AnnData | None = None,
    subject_key: str | None = None,
    tube_key: str | None = None,
    reference_tube: str | None = None,
    layer: str | None = None,
    markers: Markers = None,
    mask_obs: Mask = None,
    panel: Table | None = None,
    prepare: Prepare = None,
    rng: Rng = 0,
    n_jobs: int | None = None,
) -> AnnData:
    """Describe each sample by its populations: their frequencies and, if asked, their marker medians.

    Parameters
    ----------
    adata
        Transformed cells or supercells. Or a sample sheet or folder, whose files are read one at a time,
        compensated by their own matrix and put on the instrument's arcsinh scale.
    method
        ``"flowtype"``, ``"frequencies"``, ``"medians"``, ``"clusters"``, ``"flowfp"``, ``"spade"``,
        ``"skewt"``, ``"histograms"``, a clustering method such as ``"flowsom"``, or a configured class
        from ``ck.methods.outcome``. The default is the frequencies of ``groupby`` if that is given, else
        phenotypes of up to four markers.
    groupby
        The ``obs`` column of labels or clusters, for ``"frequencies"`` and ``"medians"``.
    reference
        An earlier result. Its populations, markers and tubes are applied to these samples, unchanged.
    subject_key
        A column that names each sample's subject, to get a row per subject. Features are then given for
        each tube and as its difference from the reference tube. Other repeats are averaged.
    tube_key
        The column that tells a subject's tubes apart, such as stimulated from unstimulated. By default,
        the only column that can be it.
    reference_tube
        The tube to subtract. By default one with a name such as Unstim, Ref or Control, else the first.
    layer
        The values to use; by default ``X``.
    markers
        The channels to use; by default all type and state markers.
    mask_obs
        The cells to use. Frequencies are shares of these.
    panel
        For files: names and roles of the channels, as in ``ck.io.read_study``.
    prepare
        For files: a function that takes one sample's raw cells, and changes them or returns new ones.
        It replaces the default compensation and scale, and may also clean, gate and label.
    rng
        The seed.
    n_jobs
        The number of workers; by default, every core.

    Returns
    -------
    Samples (or subjects) x features. ``obs`` has the sheet's columns and ``n_cells``; ``var`` has each
    feature's ``population``, ``statistic`` and ``tube``, and flowType's ``code``. If all features are
    frequencies of single samples, ``layers["counts"]`` has their cell counts.

    Examples
    --------
    >>> cells = ck.datasets.example()
    >>> features = ck.tl.sample_features(cells, groupby="label")
    >>> features.shape  # samples x populations
    (8, 9)
    """
    options = StudyOptions(subject_key, tube_key, reference_tube, layer, markers, mask_obs, panel, prepare)
    with use_cores(n_jobs):
        if reference is None:
            chosen = method or ("frequencies" if groupby else Pipeline().features)
            features = resolve_features(chosen, resolve_seed(rng), groupby)
            subjects = options.open(adata, is_table=False, groupby=getattr(features, "groupby", None))
            features.fit(subjects.study.cohort)
            measurement = Measurement(subjects.study.reading, subjects.grouping, features, TUBE_VIEWS)
        elif any(
            given is not None
            for given in (method, groupby, subject_key, tube_key, reference_tube, layer, markers)
        ):
            raise InputError(
                "reference= already sets the method, groups, subjects, tubes, layer and markers."
            )
        elif (stored := stored_measurement(reference)) is None:
            raise InputError(
                "reference= needs a result of sample_features, made by one of cytokit's methods."
            )
        else:
            measurement, subjects = stored, stored.open(adata, mask_obs, panel, prepare)
        result = measurement.to_anndata(subjects)
    with suppress(InputError):  # somebody else's clusterer cannot be stored
        provenance.store(result, _SLOT, storage.to_array(measurement))
    wrote = f"{result.n_vars:,} features, {result.n_obs:,} rows by {subjects.names.name}"
    provenance.record(result, "sample_features", wrote, **describe(measurement.features))
    return result


def resolve_features(
    method: Any, seed: int | None, groupby: str | None = None, table: bool = False
) -> Features:
    """Make the feature method. A table has its features already."""
    if table:
        return Columns(counts=method.counts if isinstance(method, Columns) else None)
    if isinstance(method, str) and method not in FEATURES and method in cluster.METHODS:
        method = Clusters(method=method)
    features = FEATURES.resolve(method, seed=seed, groupby=groupby)
    if not isinstance(features, Features) or isinstance(features, Columns):
        raise InputError(f"The features of cells are one of {list(FEATURES)}, not {type(features).__name__}.")
    return features


def stored_measurement(table: Data) -> Measurement | None:
    """Find how a table was measured, if `sample_features` made it."""
    array = provenance.stored(table, _SLOT) if isinstance(table, AnnData) else None
    return None if array is None else storage.from_array(array)
