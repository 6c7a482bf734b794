from dataclasses import asdict
from enum import StrEnum
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

from typer import Option

from deltarule.cli.printing import AsJson, aligned, listed, note, say, say_json
from deltarule.cli.reading import Dask, Jobs, TableFile, reads_table
from deltarule.support.errors import InputError, counted
from deltarule.support.files import check_output
from deltarule.tables.options import ReadOptions
from deltarule.tabular.summaries import columns_as_json, columns_by_kind, decision, score_heading, score_rows

if TYPE_CHECKING:
    from deltarule.tabular.dataset import Dataset

_TABLE_SUFFIXES = {".csv", ".tsv", ".txt", ".data", ".gz", ".parquet", ".xlsx", ".xls", ".json", ".jsonl"}


class Task(StrEnum):
    classification = "classification"
    regression = "regression"


@reads_table()
def train(
    file: TableFile,
    target: Annotated[list[str], Option(help="The column to predict. Repeat it for several numbers.")],
    output: Annotated[
        Path | None, Option("--output", "-o", help="The model file.  [default: a new one, named after FILE]")
    ] = None,
    task: Annotated[Task | None, Option(help="Overrule the guess of what the target is.")] = None,
    seed: Annotated[int, Option(min=0, max=2**32 - 1, help="The same seed gives the same model.")] = 0,
    report: Annotated[Path | None, Option(help="Also write a page of scores and plots (.html).")] = None,
    weight: Annotated[str | None, Option(help="A column of row weights.")] = None,
    balanced: Annotated[bool, Option("--balanced", help="Decide as if all classes were as common.")] = False,
    threshold: Annotated[
        str | None,
        Option(help="For two classes: a probability of the second, LABEL=0.2, f1 or balanced_accuracy."),
    ] = None,
    loss: Annotated[
        str, Option(help="For numbers: auto, squared_error, absolute_error, poisson or tweedie.")
    ] = "auto",
    exposure: Annotated[str | None, Option(help="A column of exposures, such as years insured.")] = None,
    group: Annotated[str | None, Option(help="Hold out whole groups of this column.")] = None,
    time: Annotated[str | None, Option(help="Hold out the latest rows by this column.")] = None,
    shuffled: Annotated[
        bool, Option("--shuffled", help="Hold out random rows even if they have a time stamp.")
    ] = False,
    validation: Annotated[str | None, Option(metavar="FILE", help="Score on these rows instead.")] = None,
    ensemble_size: Annotated[
        int | None, Option(min=1, max=1000, help="How many networks to average.")
    ] = None,
    width: Annotated[int | None, Option(min=1, help="Units in each hidden layer.")] = None,
    epochs: Annotated[int | None, Option(min=1, help="The most passes over the rows.")] = None,
    time_limit: Annotated[float | None, Option(help="Seconds for all of the training.")] = None,
    small: Annotated[bool, Option("--small", help="One small network, for a device.")] = False,
    max_size: Annotated[
        str | None, Option(help="The most that its constants may take, such as 16kB.")
    ] = None,
    memory: Annotated[
        str | None,
        Option(help="The budget, such as 2GB; a larger table is streamed.  [default: what is free]"),
    ] = None,
    jobs: Jobs = None,
    dask: Dask = None,
    as_json: AsJson = False,
    *,
    reading: ReadOptions,
) -> None:
    """Train a model on a table, score it and save it."""
    _check_outputs(output, report, "/dev/stdin" if file == "-" else file, validation)
    output = output or _new_name(file, report)
    from deltarule.tabular import workflow

    read: list[Dataset] = []
    model = workflow.train(
        file,
        target,
        output,
        task=cast(Any, task and task.value),
        weight=weight,
        group=group,
        time=time,
        exposure=exposure,
        shuffled=shuffled,
        validation=validation,
        report=report,
        reading=reading,
        on_read=lambda data: read.append(_tell_what_was_read(data)),
        class_weight="balanced" if balanced else None,
        threshold=threshold and _threshold(threshold),
        loss=loss.replace("-", "_"),
        max_size=max_size,
        ensemble_size=ensemble_size,
        width=width,
        epochs=epochs,
        time_limit=time_limit,
        small=small,
        random_state=seed,
        memory=memory,
        n_jobs=jobs,
        dask=dask,
        verbose=True,
    )
    [data] = read
    facts = {
        "rows": data.row_count,
        "columns": columns_as_json(data.inputs),
        "notes": data.notes,
        "task": data.task,
    }
    if small or max_size:
        from deltarule.interchange import constant_bytes

        facts["constant_bytes"] = constant_bytes(model)
        note(f"Exported to C, its constants take {facts['constant_bytes']:,} bytes.")
    if as_json:
        scored = model.evaluation and asdict(model.evaluation)
        say_json(facts | {"scored": scored, "threshold": model.threshold_, "model": str(output)})
    else:
        if model.evaluation:
            say(f"{score_heading(model.evaluation)}:\n{aligned(score_rows(model.evaluation.scores))}")
        if rule := decision(model):
            say(f"{rule}.")
        say(f"Saved {output}, trained on all {counted(data.row_count, 'row')}.")
    if report:
        note(f"Wrote {report}.")


def _threshold(text: str) -> float | str | dict[str, float]:
    label, equals, number = text.rpartition("=")
    try:
        return {label: float(number)} if equals else float(number)
    except ValueError:
        return text.replace("-", "_")


def _check_outputs(output: Path | None, report: Path | None, *inputs: str | None) -> None:
    for flag, path, others in (("-o", output, inputs), ("--report", report, (*inputs, output))):
        if path:
            check_output(path, *others)
            if path.suffix.lower() in _TABLE_SUFFIXES:
                example = "model.safetensors" if flag == "-o" else "report.html"
                raise InputError(f"{path} is named like a table; give {flag} a name such as {example}")


def _tell_what_was_read(data: "Dataset") -> "Dataset":
    note(f"Read {counted(data.row_count, 'row')} and {counted(len(data.inputs.columns), 'input column')}:")
    if data.inputs.columns:
        note(listed(columns_by_kind(data.inputs)))
    if data.remainder:
        note(f"The table is streamed. All rows train, and a sample of {len(data.y):,} stays in memory.")
    for remark in data.notes:
        note(f"Note: {remark}")
    names = ", ".join(f'"{name}"' for name in data.targets)
    what, other = "a number", Task.classification
    if data.decoding.classes is not None:
        what, other = f"one of {len(data.decoding.classes):,} classes", Task.regression
    open_to_doubt = (
        data.roles.task is None
        and len(data.targets) == 1
        and data.y.dtype.kind in "if"
        and not (data.y % 1).any()
    )
    note(f"Predicting {names} as {what}" + (f" (--task {other} overrules this)." if open_to_doubt else "."))
    return data


def _new_name(file: str, report: Path | None) -> Path:
    stem = "model" if file == "-" else Path(Path(file).name.removesuffix(".gz")).stem
    names = (
        Path(f"{stem}-{number}.safetensors" if number > 1 else f"{stem}.safetensors") for number in count(1)
    )
    return next(name for name in names if not (name.exists() or name.is_symlink() or name == report))
