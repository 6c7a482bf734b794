"""Columns and scores as rows of text, for the terminal and the report."""

from collections.abc import Iterator, Sequence
from math import inf, isnan
from typing import TYPE_CHECKING

from deltarule.support.errors import counted
from deltarule.tables.schema import Schema

if TYPE_CHECKING:
    from deltarule.model.model import Evaluation, Model, Score

_MEASURES = {"roc_auc": "ROC AUC", "rmse": "RMSE", "mae": "MAE", "r2": "R²"}
_SHARES = ("accuracy", "roc_auc", "r2", "precision", "recall", "average_precision")
_GUESSES = {"constant": "constant guess", "last_value": "last value", "last_season": "last season"}


def number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def score_heading(evaluation: "Evaluation") -> str:
    return f"Scores on {counted(evaluation.rows, 'held-out row')} ({evaluation.how})"


def score_rows(scores: Sequence["Score"]) -> list[list[str]]:
    """A heading, then a row for each score."""
    headings = {"full_size": "full size"} | _GUESSES
    guesses = [name for name in headings if getattr(scores[0], name) is not None]
    has_margins = any(score.margin is not None for score in scores)
    rows = [["", "model", *["95% margin"] * has_margins, *map(headings.__getitem__, guesses)]]
    for score in scores:
        name = _MEASURES.get(score.measure, score.measure.replace("_", " "))
        shown = "{:z.3f}".format if score.measure in _SHARES else number
        ours, *others = (getattr(score, each) for each in ("model", *guesses))
        cells = ["–" if isnan(value) else shown(value) for value in (ours, *others)]
        margin = "" if score.margin is None else "± " + shown(float(f"{score.margin:.2g}"))
        rows.append([f"{score.target} {name}".strip(), cells[0], *[margin] * has_margins, *cells[1:]])
    return rows


def cautions(scores: Sequence["Score"], loss: str | None = None) -> Iterator[str]:
    """What a reader of the scores must not overlook."""
    error = {"absolute_error": "mae", "poisson": "deviance", "tweedie": "deviance"}.get(loss or "", "rmse")
    for score in scores:
        subject = f'the model of "{score.target}"' if score.target else "the model"
        if score.measure in (error, "log_loss"):
            beaten = [text for name, text in _GUESSES.items() if score.model > 0.99 * _or_inf(score, name)]
            if beaten:
                yield f"on the scored rows, {subject} is no better than the {' or the '.join(beaten)}"
        elif score.measure == "precision" and isnan(score.model):
            yield (
                f'the class "{score.target}" is never predicted; its probabilities still hold, and training'
                " with --threshold f1 or --balanced moves the decision"
            )


def _or_inf(score: "Score", guess: str) -> float:
    return inf if (value := getattr(score, guess)) is None else value


def importance_rows(model: "Model") -> list[tuple[str, float]]:
    """The columns that the model depends on, the most important first."""
    shares = (
        () if model.importances is None else zip(model.schema.names, model.importances.tolist(), strict=True)
    )
    return sorted((pair for pair in shares if pair[1]), key=lambda pair: -pair[1])


def decision(model: "Model") -> str:
    """The rule by which one of two classes is chosen, if it is not the likelier one."""
    if model.classes_ is None or (above := model.threshold_) is None or above == 0.5:
        return ""
    other, label = model.classes_[:: 1 if above < 0.5 else -1]
    return (
        f'"{label}" is predicted where its probability is above {min(above, 1 - above):.3g}, else "{other}"'
    )


def columns_by_kind(schema: Schema) -> dict[str, list[str]]:
    kinds: dict[str, list[str]] = {}
    for column in sorted(schema.columns, key=lambda column: column.kind == "unused"):
        unused = column.kind == "unused"
        entry = f"{column.name} ({column.reason})" if unused else column.name
        kinds.setdefault("left out" if unused else column.kind, []).append(entry)
    return kinds


def columns_as_json(schema: Schema) -> list[dict[str, str]]:
    return [
        {"name": column.name, "kind": column.kind} | ({"reason": column.reason} if column.reason else {})
        for column in schema.columns
    ]
