"""How pipelines did on held-out subjects."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes

from cytokit._core.errors import InputError
from cytokit.get import _outcome as tables
from cytokit.pl import _panels, _style
from cytokit.pl._order import chosen

if TYPE_CHECKING:
    from cytokit.tl._outcome.evaluate import OutcomeEvaluation


def kaplan_meier(
    evaluation: "OutcomeEvaluation",
    method: str | None = None,
    *,
    n_groups: int = 2,
    order: Sequence[str] | None = None,
    palette: Mapping[str, Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the survival of held-out subjects by predicted risk, with 95% bands and the numbers at risk.

    Parameters
    ----------
    evaluation, method, n_groups
        As in ``ck.get.kaplan_meier``, which gives the numbers.
    order
        The groups to draw, in order.
    palette
        Colours by group, such as ``{"high risk": "red"}``.
    ax
        The axes to draw on.

    Returns
    -------
    The axes. Ticks mark censored subjects. The title's test is of the score itself, not of the groups.
    """
    table = tables.kaplan_meier(evaluation, method, n_groups=n_groups)
    groups = chosen(order, table["group"], "risk group")
    colours = _style.palette(table["group"], {"high risk": _style.ACCENT, **_style.own_colours(palette)})
    ax, end = _panels.axes(ax, 5.5, 4 + 0.15 * len(groups)), table["time"].max()
    ticks = [tick for tick in ax.xaxis.get_major_locator().tick_values(0, end) if 0 <= tick <= end]
    for row, group in enumerate(groups):
        curve, colour = table[table["group"] == group], colours[group]
        ax.step([0, *curve["time"]], [1, *curve["survival"]], where="post", color=colour, label=group)
        ax.fill_between(
            curve["time"], curve["ci_low"], curve["ci_high"], step="post", color=colour, alpha=0.15, lw=0
        )
        censored = curve[curve["censored"] > 0]
        ax.plot(censored["time"], censored["survival"], "|", color=colour, markersize=5)
        at_risk = np.append(curve["at_risk"], 0)[np.searchsorted(curve["time"], ticks)]
        below: dict[str, Any] = {"textcoords": "offset points", "fontsize": 8, "color": colour}
        for tick, count in zip(ticks, at_risk, strict=True):
            ax.annotate(
                count, (tick, 0), (0, -44 - 11 * row), ("data", "axes fraction"), ha="center", **below
            )
    ax.annotate("at risk", (0, 0), (-2, -44), "axes fraction", "offset points", ha="right", fontsize=8)
    name = method or evaluation.summary.index[0]
    result = evaluation.summary.loc[name]
    _style.title(ax, f"{name}\nconcordance {result['concordance']:.2f}, p = {result['p_value']:.2g}")
    ax.set(
        xlabel="time",
        ylabel="share without the event",
        xlim=(-0.04 * end, 1.03 * end),
        ylim=(0, 1.02),
        xticks=ticks,
    )
    ax.legend(frameon=False, fontsize=9, loc="best")
    return ax


def roc_curve(
    evaluation: "OutcomeEvaluation",
    *,
    order: Sequence[str] | None = None,
    palette: Mapping[str, Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each pipeline's ROC curve on held-out subjects.

    Parameters
    ----------
    evaluation
        As in ``ck.get.roc_curve``, which gives the numbers.
    order
        The pipelines to draw, in order.
    palette
        Colours by pipeline.
    ax
        The axes to draw on.

    Returns
    -------
    The axes.
    """
    known = evaluation.scores["method"].unique()
    methods = chosen(order, known, "evaluated method")
    colours, ax = _style.palette(known, palette), _panels.axes(ax, 4.5, 4.2)
    ax.plot([0, 1], [0, 1], ":", color=_style.MUTED)
    for method in methods:
        curve, area = tables.roc_curve(evaluation, method), evaluation.summary.loc[method, "auc"]
        label = _style.literal(f"{method} ({area:.3f})")
        ax.plot(1 - curve["specificity"], curve["sensitivity"], color=colours[method], label=label)
    ax.set(xlabel="1 − specificity", ylabel="sensitivity", aspect="equal")
    ax.legend(title="AUC", frameon=False, fontsize=8, title_fontsize=8, loc="lower right")
    return ax


def train_test_p(
    evaluation: "OutcomeEvaluation",
    *,
    order: Sequence[str] | None = None,
    palette: Mapping[str, Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Set each pipeline's p-value on its training subjects beside that on held-out ones, as FlowCAP-IV did.

    Parameters
    ----------
    evaluation
        The result of ``ck.tl.evaluate_outcome``, whose ``summary`` has the numbers.
    order
        The pipelines to draw, from the top; by default all, the best first.
    palette
        Colours for ``"training"`` and ``"held out"``.
    ax
        The axes to draw on.

    Returns
    -------
    The axes. A long line is overfitting. A cross marks a held-out score that points the wrong way.
    """
    if "p_train" not in evaluation.summary:
        raise InputError("This evaluation has no training p-values. Use ck.tl.evaluate_outcome.")
    summary = evaluation.summary.loc[chosen(order, evaluation.scores["method"].unique(), "evaluated method")]
    summary = summary.sort_values("p_value") if order is None else summary
    colours = {"training": _style.MUTED, "held out": _style.BLUE, **_style.own_colours(palette)}
    train, test = (-np.log10(summary[column].clip(1e-300)) for column in ("p_train", "p_value"))
    ax, rows = _panels.axes(ax, 7, 1.4 + 0.28 * len(summary)), np.arange(len(summary))
    ax.hlines(rows, train, test, color=_style.MUTED, lw=1, zorder=1)
    ax.scatter(train, rows, color=colours["training"], label="training")
    wrong = (summary["concordance"] < 0.5).to_numpy()
    for which, marker, label in (~wrong, "o", "held out"), (wrong, "X", "held out,\nwrong way"):
        if which.any():
            ax.scatter(
                test[which], rows[which], color=colours["held out"], marker=marker, label=label, clip_on=False
            )
    ax.axvline(-np.log10(0.05), color="black", ls=":", lw=1, label="p = 0.05")
    if evaluation.n_tried > 1:
        ax.axvline(
            -np.log10(0.05 / evaluation.n_tried), color=_style.ACCENT, ls="--", lw=1, label="Bonferroni"
        )
    ax.set_xscale("symlog", linthresh=3, linscale=1.5)
    top = max(3.2, 1.2 * train.max(), 1.2 * test.max())
    ticks = [tick for tick in (0, 1, 2, 3, 5, 10, 20, 50, 100, 300) if tick <= top]
    ax.set_xticks(ticks, list(map(str, ticks)))
    ax.set_yticks(rows, list(map(_style.literal, summary.index)))
    ax.set(xlabel="−log₁₀ p", xlim=(0, top), ylim=(len(rows) - 0.5, -0.5))
    ax.legend(frameon=False, fontsize=8, loc="upper left", bbox_to_anchor=(1, 1))
    return ax
