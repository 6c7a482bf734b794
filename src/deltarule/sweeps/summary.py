"""What the runs of each setting add up to. A run that failed or never converged ranks below all others."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from math import inf, isfinite, isnan
from statistics import median
from typing import Any, NamedTuple

from deltarule.support.errors import counted
from deltarule.sweeps.study import Grid, Row, Setting
from deltarule.sweeps.values import described, spelled
from deltarule.tabular.summaries import number


class Summary(NamedTuple):
    """Of one setting. `median`, `low` and `high` are trials or scores; infinite where no run got there."""

    setting: Setting
    runs: int
    failed: int
    converged: float | None  # the share, for the classic rule
    median: float
    low: float
    high: float
    loss: float | None  # like the seconds, an estimator's median
    seconds: float | None

    @classmethod
    def of(cls, setting: Setting, rows: Sequence[Row], classic: bool) -> "Summary":
        done = [row for row in rows if row["status"] == "ok"]
        share = loss = seconds = None
        if classic:
            values = [row["trials"] if row.get("converged") else inf for row in rows]
            share = sum(map(isfinite, values)) / len(rows)
        else:
            values = [_or(row.get("score"), -inf) for row in rows]
            loss = median(_or(row.get("loss"), inf) for row in rows)
            seconds = median(row["seconds"] for row in done) if done else None
        values.sort()
        outside = max(0, ranks_outside(len(values)))
        spread = median(values), values[outside], values[-1 - outside]
        return cls(setting, len(rows), len(rows) - len(done), share, *spread, loss, seconds)

    @property
    def badness(self) -> tuple[float, ...]:
        if self.converged is not None:
            return self.median, -self.converged, self.low
        return -self.median, _or(self.loss, inf), self.failed


@cache
def ranks_outside(count: int) -> int:
    """How many sorted runs lie beyond each end of the median's 95% interval; −1 if there are too few.

    Each run falls below the true median with a chance of ½, whatever the distribution.
    """
    from scipy.stats import binom  # slow to import, and the workers do not need it

    return int(binom.ppf(0.025, count, 0.5)) - 1


def _or(value: float | None, worst: float) -> float:
    return worst if value is None or isnan(value) else value


@dataclass(frozen=True)
class Sweep:
    """`rows` has a dict for each run, with the results file's columns, in the order of settings and seeds.

    `best` and `command` are None if no run converged or was scored.
    """

    name: str
    measure: str
    rows: list[Row] = field(repr=False)
    summaries: list[Summary] = field(repr=False)
    best: Summary | None
    command: str | None
    resumed: int  # runs that the results file already held

    @classmethod
    def of(cls, grid: Grid, rows: list[Row], resumed: int) -> "Sweep":
        study, seeds = grid.study, grid.seeds
        summaries = [
            Summary.of(setting, rows[index * seeds : (index + 1) * seeds], study.measure == "trials")
            for index, setting in enumerate(grid.settings)
        ]
        useful = [each for each in summaries if each.converged != 0 and each.failed < each.runs]
        best = min(useful, key=lambda summary: summary.badness, default=None)
        command = None if best is None else study.command(grid.fixed | best.setting)
        return cls(study.name, study.measure, rows, summaries, best, command, resumed)

    @property
    def interval(self) -> str:
        return "95% interval" if ranks_outside(self.summaries[0].runs) >= 0 else "range"

    @property
    def size(self) -> str:
        return f"{counted(len(self.summaries), 'setting')} with {counted(self.summaries[0].runs, 'seed')}"

    def shown(self, value: float) -> str:
        if self.measure == "trials":
            return f"{value:,.0f}" if isfinite(value) else "never"
        return f"{value:.4f}" if abs(value) < 100 else number(value) if isfinite(value) else "none"

    def table(self) -> list[list[str]]:
        """A heading, and a row for each setting."""
        rows = [self._cells(summary) for summary in self.summaries]
        if not any(summary.failed for summary in self.summaries):
            rows = [row[:-1] for row in rows]
        return [[heading for heading, _ in rows[0]], *([cell for _, cell in row] for row in rows)]

    def remarks(self) -> list[str]:
        """What to know about the table. The last one leads up to the command."""
        remarks = []
        if self.measure == "trials" and any(summary.high == inf for summary in self.summaries):
            remarks.append('Runs that did not converge count as the slowest, with "never" for their trials.')
        if errors := [row["error"] for row in self.rows if row["status"] != "ok"]:
            remarks.append(f"{counted(len(errors), 'run')} failed. The first: {errors[0]}")
        if self.best is None:
            return [*remarks, "No setting is best: none gave a result."]
        best, rivals = self.best, [each for each in self.summaries if each is not self.best]
        if rivals and ranks_outside(best.runs) < 0:
            remarks.append(f"With only {counted(best.runs, 'seed')}, the ranking may be luck; use 6 or more.")
        if close := sum(each.low <= best.high and best.low <= each.high for each in rivals):
            remarks.append(
                f"The best is not clearly ahead of {counted(close, 'other setting')}: their results overlap."
            )
        return [*remarks, f"Best: {described(best.setting)}. To train it:"]

    def to_json(self) -> dict[str, Any]:
        return {
            "measure": self.measure,
            "interval": self.interval,
            "runs": len(self.rows),
            "resumed": self.resumed,
            "settings": [summary._asdict() for summary in self.summaries],
            "best": self.best and self.best.setting,
            "command": self.command,
        }

    def __str__(self) -> str:
        table = self.table()
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = ["  " + "  ".join(map(str.rjust, row, widths)) for row in table]
        title = f"{self.name}: {self.size}"
        return "\n".join([title, "", *lines, "", *self.remarks(), *filter(None, [self.command])])

    def _cells(self, summary: Summary) -> list[tuple[str, str]]:
        cells = [(name, spelled(value)) for name, value in summary.setting.items()]
        if summary.converged is not None:
            cells.append(("converged", f"{summary.converged:.1%}"))
        cells.append((f"median {self.measure}", self.shown(summary.median)))
        cells.append((self.interval, f"{self.shown(summary.low)} to {self.shown(summary.high)}"))
        if summary.loss is not None:
            cells.append(("log loss" if self.measure == "accuracy" else "RMSE", number(summary.loss)))
            cells.append(("seconds", "" if summary.seconds is None else f"{summary.seconds:.2f}"))
        return [*cells, ("failed", str(summary.failed))]
