"""`deltarule sweep`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from deltarule.cli.printing import AsJson, note, say, say_json
from deltarule.cli.reading import Dask, Jobs, reads_table
from deltarule.cli.train import Task
from deltarule.support.errors import InputError, counted
from deltarule.tables.options import ReadOptions

_VALUES = "A setting and its values: rate=0.3,1,3, rate=log:0.01:10:7, width=2..8, hidden=4,4x3. Repeatable."


@reads_table()
def sweep(
    source: Annotated[
        str, Argument(metavar="PROBLEM", help="A problem of `learn`, such as xor, or a table with --target.")
    ],
    vary: Annotated[list[str] | None, Option(metavar="NAME=VALUES", help=_VALUES)] = None,
    fixed: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="A setting for all runs. Repeatable.")
    ] = None,
    seeds: Annotated[
        int | None, Option(help="Runs of each setting.  [default: 100 for the classic rule, else 3]")
    ] = None,
    output: Annotated[
        Path | None,
        Option(
            "--output", "-o", help="The CSV of runs, resumed if it exists.  [default: named after the sweep]"
        ),
    ] = None,
    plot: Annotated[Path | None, Option(help="Also write a page of plots (.html).")] = None,
    jobs: Jobs = None,
    dask: Dask = None,
    target: Annotated[list[str] | None, Option(help="A table's column to predict. Repeatable.")] = None,
    classic: Annotated[
        bool, Option("--classic", help="Learn the table as `learn` does, not `train`.")
    ] = False,
    task: Annotated[Task | None, Option(help="As for `train`.")] = None,
    weight: Annotated[str | None, Option(help="As for `train`.")] = None,
    group: Annotated[str | None, Option(help="As for `train`.")] = None,
    time: Annotated[str | None, Option(help="As for `train`.")] = None,
    exposure: Annotated[str | None, Option(help="As for `train`.")] = None,
    shuffled: Annotated[bool, Option("--shuffled", help="As for `train`.")] = False,
    as_json: AsJson = False,
    *,
    reading: ReadOptions,
) -> None:
    """Run a grid of settings with many seeds, and find the best."""
    from deltarule.sweeps.run import check_outputs, run_grid
    from deltarule.sweeps.sources import study_of
    from deltarule.sweeps.study import Grid
    from deltarule.sweeps.values import parse_values

    check_outputs(output, plot, source)
    varied = _by_name("--vary", vary)
    constants = {}
    for name, text in _by_name("--set", fixed).items():
        if len(values := parse_values(text)) != 1:
            raise InputError(f'--set takes one value for "{name}", and --vary several; write layers as 4x3')
        constants[name] = values[0]
    roles = {"task": task, "weight": weight, "group": group, "time": time, "exposure": exposure}
    study = study_of(source, target=target, classic=classic, shuffled=shuffled, reading=reading, **roles)
    grid = Grid(study, varied, constants, seeds)
    for text in study.notes:
        note(text)
    output = output or Path(f"sweep-{grid.fingerprint[:9]}.csv")
    result = run_grid(grid, output, jobs, dask, progress=True)
    earlier = f", after {result.resumed:,} that were there" if result.resumed else ""
    note(f"Wrote {counted(len(result.rows) - result.resumed, 'run')} to {output}{earlier}.")
    if plot:
        from deltarule.sweeps.page import write_page

        write_page(plot, result)
        note(f"Wrote {plot}.")
    if as_json:
        say_json(result.to_json() | {"output": str(output)})
    else:
        say(str(result))
    if all(summary.failed == summary.runs for summary in result.summaries):
        raise Exit(1)


def _by_name(flag: str, pairs: list[str] | None) -> dict[str, str]:
    found: dict[str, str] = {}
    for pair in pairs or ():
        name, equals, text = pair.partition("=")
        name = name.strip().replace("-", "_")
        if not equals:
            raise InputError(f'{flag} takes a name, "=" and what to try, such as rate=0.3, not "{pair}"')
        if name in found:
            raise InputError(f'{flag} names "{name}" twice; name it once')
        found[name] = text
    return found
