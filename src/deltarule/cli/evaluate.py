from dataclasses import asdict
from typing import Annotated

from typer import Option

from deltarule.cli.printing import AsJson, aligned, note, say, say_json
from deltarule.cli.reading import Jobs, ModelFile, TableFile, reads_table
from deltarule.support.errors import InputError, counted
from deltarule.tables.options import ReadOptions
from deltarule.tabular.summaries import cautions, score_rows


@reads_table("kind")
def evaluate(
    model_file: ModelFile,
    file: TableFile,
    target: Annotated[
        list[str] | None, Option(help="The column of right answers.  [default: as in training]")
    ] = None,
    weight: Annotated[str | None, Option(help="A column of row weights.")] = None,
    exposure: Annotated[
        str | None, Option(help="The column of exposures.  [default: as in training]")
    ] = None,
    jobs: Jobs = None,
    as_json: AsJson = False,
    *,
    reading: ReadOptions,
) -> None:
    """Score a model on a table that has the right answers."""
    from deltarule.evaluation import scoring
    from deltarule.interchange.loading import load
    from deltarule.model.drift import Watch
    from deltarule.tabular.dataset import Roles, keeping_classes, read_dataset
    from deltarule.tabular.task import Task

    model = load(model_file)
    task, targets = model.decoding.task, tuple(target or model.decoding.targets)
    needed = 1 if task == "classification" else model.output_count
    if len(targets) != needed:
        raise InputError(f"name {counted(needed, 'column')} of right answers with --target")
    if model.exposure == "" and not exposure:
        raise InputError("the model predicts for one unit of exposure; name that column with --exposure")
    kind: Task = "classification" if task == "classification" else "regression"
    roles = Roles(targets, kind, weight, exposure=exposure or model.exposure)
    data = read_dataset(file, keeping_classes(reading, model.classes_), roles, model.schema)
    for remark in data.notes:
        note(remark)
    examples = data.examples(model.decoding)
    if task == "classification" and (strangers := int((examples.targets < 0).sum())):
        example = data.y[examples.targets < 0][0]
        note(
            f"{counted(strangers, 'row')} of a class that the model does not know,"
            f' such as "{example}", count as wrong'
        )
    watch = Watch(model.schema, model.profiles)
    scores = scoring.scores(model.decoding, scoring.predictions(model, examples, jobs, watch), examples)
    for caution in (*watch.warnings(), *cautions(scores, model.settings.get("loss"))):
        note(f"Warning: {caution}")
    if remark := watch.unknown_note():
        note(remark)
    if as_json:
        say_json({"rows": len(data.table), "scores": [asdict(score) for score in scores]})
    else:
        say(f"Scores on {counted(len(data.table), 'row')}:\n{aligned(score_rows(scores))}")
