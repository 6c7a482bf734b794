import io
import shutil
import signal
import subprocess
import sys
import time
from collections import namedtuple
from datetime import datetime

import numpy as np
import polars as pl
import pytest

from deltarule import InputError, TabularClassifier, TabularRegressor, load, train
from deltarule.support import progress
from deltarule.tables.io import formats, source
from deltarule.tables.options import ReadOptions
from deltarule.tabular.dataset import Roles, read_dataset
from deltarule.tabular.ensemble.member import Learner
from deltarule.tabular.streaming import checkpoint
from deltarule.tabular.streaming.workspace import Workspace

ROWS = 12_000
QUICK = {"ensemble_size": 4, "epochs": 2, "width": 16}
STREAMED = {"memory": "1MB", **QUICK}
pytestmark = pytest.mark.filterwarnings(
    "ignore:.*(constant guess|count as missing|without a target|lies very far)"
)


@pytest.fixture(autouse=True)
def small_batches(monkeypatch, tmp_path):
    monkeypatch.setattr(formats, "_CELLS_IN_BATCH", 6_000)
    monkeypatch.setattr(source, "FIRST_BLOCK", 50_000)
    monkeypatch.setattr(source, "BLOCK", 50_000)
    monkeypatch.setenv("DELTARULE_SCRATCH", str(tmp_path))


@pytest.fixture
def turns(monkeypatch):
    """The lesson and the trained inputs' count of each turn on a streamed table."""
    taken, chunk_of = [], Learner._chunk

    def spy(learner, rows):
        examples, kept = chunk_of(learner, rows)
        if learner.job.lesson.others:
            taken.append((learner, examples.targets[examples.order if kept is None else kept]))
        return examples, kept

    monkeypatch.setattr(Learner, "_chunk", spy)
    return taken


def table(rows=ROWS, seed=0):
    random = np.random.default_rng(seed)
    a, b, shop = random.normal(size=rows), random.normal(size=rows), random.integers(5, size=rows)
    y = np.sin(2 * a) + a * b + shop + 0.5 * random.normal(size=rows)
    return pl.DataFrame({"a": a, "b": b, "shop": np.array(list("vwxyz"))[shop], "y": y})


def error(model, rows):
    return np.sqrt(np.mean((model.predict(rows.drop("y")) - rows["y"].to_numpy()) ** 2))


def test_a_sorted_file_trains_as_well_as_a_table_in_memory(tmp_path):
    rows, new, settings = table(30_000), table(seed=1), {"ensemble_size": 2, "epochs": 6, "width": 32}
    rows.sort("y").with_row_index("position").write_parquet(tmp_path / "sorted.parquet")
    streamed = train(
        tmp_path / "sorted.parquet", "y", report=tmp_path / "report.html", memory="12MB", **settings
    )
    assert "sample" in streamed.evaluation.how and streamed.schema["position"].reason == "row number"
    assert error(streamed, new) < 1.02 * error(train(rows, "y", **settings), new)
    lower, upper = streamed.predict_interval(new, 0.9).T
    assert np.mean((lower <= new["y"].to_numpy()) & (new["y"].to_numpy() <= upper)) == pytest.approx(
        0.9, abs=0.04
    )
    assert "30,000 rows" in (tmp_path / "report.html").read_text()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["report.html", "sorted.parquet"]


def test_levels_that_are_thin_in_the_sample_are_learned_from_all_rows():
    random = np.random.default_rng(0)
    shop, (a, noise), slopes = (
        random.integers(600, size=65_000),
        random.normal(size=(2, 65_000)),
        random.normal(size=600),
    )
    rows = pl.DataFrame({"shop": [f"shop {each}" for each in shop], "a": a, "y": slopes[shop] * a + noise})
    model = TabularRegressor(memory="14MB", ensemble_size=2, random_state=0).fit(rows[5_000:].lazy(), "y")
    assert error(model, rows[:5_000]) < 1.06  # 1 is the noise, and 1.41 a constant guess


def test_every_row_trains_once_in_an_epoch(turns):
    rows = table().with_columns(y=pl.int_range(ROWS) % 50 + pl.col("y") / 100)
    rows = rows.with_columns(y=pl.when(pl.int_range(ROWS) >= 2_000).then("y"))  # whole batches have no target
    model = TabularRegressor(memory="1MB", ensemble_size=1, epochs=1).fit(rows.lazy(), "y").model_
    learned = (
        np.sort(np.concatenate([targets for _, targets in turns])) * model.decoding.scale
        + model.decoding.shift
    )
    assert len(turns) > 5
    np.testing.assert_allclose(learned, rows["y"].drop_nulls().sort(), atol=1e-4)


@pytest.mark.parametrize("form", ["csv", "pipe", "parts"])
def test_what_first_appears_in_the_last_rows_is_known(form, tmp_path):
    late = pl.int_range(ROWS) >= ROWS - 2
    rows = table().with_columns(
        b=pl.when(late).then(pl.lit("broken")).otherwise(pl.col("b").round(5).cast(pl.String)),
        shop=pl.when(late).then(pl.lit("new shop")).otherwise("shop"),
        alarm=late.cast(pl.Int8),
        y=pl.when(pl.int_range(ROWS) == ROWS - 5).then(2).otherwise(1 + 2 * (pl.col("y") > 2)),
    )
    rows.write_csv(path := tmp_path / "rows.csv")
    if form == "parts":
        (path := tmp_path / "parts").mkdir()
        for number, part in enumerate(rows.iter_slices(1_000)):
            part.write_parquet(path / f"{number}.parquet")
    read = []
    model = train(
        io.BytesIO(path.read_bytes()) if form == "pipe" else path, "y", on_read=read.append, **STREAMED
    )
    assert len(read[0].y) < ROWS / 5 and read[0].row_count == ROWS
    assert any('"broken" in row 11,999' in note for note in read[0].notes)
    assert (model.schema["b"].kind, model.schema["b"].strays) == ("number", ("broken",))
    assert model.schema["alarm"].kind != "unused"
    assert "new shop" in model.encoding.readings["shop"].spellings
    assert model.classes_.tolist() == [1, 2, 3]


@pytest.mark.parametrize("role", ["group", "time", "guessed time"])
def test_the_scoring_model_learns_from_no_row_on_the_test_side(role, turns):
    """The target tells each row's unit, which is its group or its day."""
    unit = pl.int_range(ROWS) // 120
    rows = table().with_columns(y=unit * 37 % 100 + 0.5, unit=unit)
    if role != "group":
        rows = rows.drop("unit").with_columns(date=datetime(2020, 1, 1) + pl.duration(days=unit))
    read, roles = [], {"group": {"group": "unit"}, "time": {"time": "date"}}.get(role, {})
    with pytest.MonkeyPatch.context() as patch:  # without a trend, the networks' targets are the units
        patch.setattr("deltarule.tabular.ensemble.search.clocks_among", lambda *_: set())
        patch.setattr("deltarule.tabular.ensemble.member.LINEAR", None)  # so that every design trains
        train(rows.lazy(), "y", on_read=read.append, **roles, **STREAMED)
    plan, seen = read[0].plan(0).with_test_rows(), {}
    for learner, targets in turns:
        seen.setdefault(learner, set()).update(targets.round(3).tolist())
    scoring = [len(units) for learner, units in seen.items() if not learner.job.lesson.validation]
    members = [len(units) for learner, units in seen.items() if learner.job.lesson.validation]
    assert set(scoring) == {100 - len(set(read[0].y[plan.test].ravel()))}
    assert all(80 < count < 95 if role == "group" else count == 100 for count in members)


def test_weights_exposures_and_far_targets_count_as_in_the_whole_table():
    random = np.random.default_rng(0)
    years, weight = random.uniform(0.5, 2, ROWS), np.where(np.arange(ROWS) < ROWS / 2, 1, 9)
    claims = years * (np.where(weight > 1, 20, 10) + random.normal(size=ROWS))
    claims[-1] = 50_000
    rows = table().with_columns(y=claims, years=years, weight=weight)
    model = TabularRegressor(loss="squared_error", random_state=0, **STREAMED)
    model.fit(rows.lazy(), "y", "weight", exposure="years")
    assert model.predict(rows).mean() == pytest.approx((weight @ claims) / (weight @ years), rel=0.02)


def test_estimators_take_a_file_with_the_names_of_columns(tmp_path):
    rows = table().with_columns(y=pl.col("y") > 2)
    rows.write_parquet(path := tmp_path / "rows.parquet")
    model = TabularClassifier(random_state=0, **STREAMED).fit(path, "y", X_val=path, y_val="y")
    assert np.mean(model.predict(rows) == rows["y"].cast(pl.String).to_numpy()) > 0.85
    with pytest.raises(InputError, match="columns' names"):
        model.fit(path, rows["y"])


def test_the_cores_change_nothing():
    rows = table()
    one, all_cores = (train(rows.lazy(), "y", n_jobs=jobs, **STREAMED).predict(rows) for jobs in (1, None))
    assert np.array_equal(one, all_cores)


def test_a_fault_in_a_late_row_is_named_by_its_number(tmp_path):
    rows = table().with_columns(a=pl.when(pl.int_range(ROWS) == 11_110).then(float("inf")).otherwise("a"))
    with pytest.raises(InputError, match="in row 11,111"):
        train(rows.lazy(), "y", **STREAMED)
    assert not list(tmp_path.iterdir())


def test_a_disk_without_room_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(1_000))
    with pytest.raises(InputError, match="set DELTARULE_SCRATCH to a folder with more room"):
        train(table().lazy(), "y", **STREAMED)
    assert not list(tmp_path.iterdir())


def test_a_run_leaves_the_scratch_files_of_another_alone():
    with Workspace(10**6) as first, Workspace(10**6) as second:
        for workspace in (first, second):
            read_dataset(table().lazy(), ReadOptions(), Roles(("y",)), workspace=workspace)
        assert list(first.scratch.glob("*.arrow"))


def test_a_log_gets_lines_with_the_time_left(monkeypatch, capsys):
    monkeypatch.setattr(progress, "monotonic", iter([0, 10, 60, 60]).__next__)
    with progress.progress_bar("Training") as report:
        report(0.1), report(0.25)
    assert capsys.readouterr().err == "Training: 25%, about 0:03:00 left\n"


@pytest.mark.parametrize("memory", ["1MB", None])
def test_an_interrupted_run_resumes_and_only_with_the_same_data_and_settings(memory, tmp_path, monkeypatch):
    rows, output, settings = table(), tmp_path / "model.safetensors", QUICK | {"memory": memory, "epochs": 4}
    calls, take_turn = [], Learner.take_turn

    def counted(learner, *arguments):
        calls.append(learner.job.lesson.validation is not None)
        if interrupt_at and sum(calls) > interrupt_at:
            raise KeyboardInterrupt
        take_turn(learner, *arguments)

    monkeypatch.setattr(Learner, "take_turn", counted)
    interrupt_at = 0
    unbroken = train(rows.lazy(), "y", **settings)
    all_turns, interrupt_at = sum(calls), sum(calls) // 2
    calls.clear()
    monkeypatch.setattr(checkpoint, "SECONDS_BETWEEN_SAVES", 0)
    with pytest.raises(KeyboardInterrupt):
        train(rows.lazy(), "y", output, **settings)
    assert [path.name for path in tmp_path.iterdir()] == ["model.safetensors.checkpoint"]

    interrupt_at, one_other = 0, rows.with_columns(a=rows["a"].clone().scatter(5_000, 0.0))
    calls.clear()
    with pytest.raises(InputError, match="differs in: rows"):
        train(one_other.lazy(), "y", output, **settings)
    with pytest.raises(InputError, match="differs in: width"):
        train(rows.lazy(), "y", output, **settings | {"width": 8})
    resumed = train(rows.lazy(), "y", output, **settings)
    assert sum(calls) < 0.7 * all_turns
    assert np.array_equal(resumed.predict_interval(rows), unbroken.predict_interval(rows))
    assert (resumed.evaluation, resumed.histories) == (unbroken.evaluation, unbroken.histories)
    assert list(tmp_path.iterdir()) == [output]


def test_ctrl_c_leaves_no_scratch_files(tmp_path):
    table().write_csv(tmp_path / "rows.csv")
    command = [
        sys.executable,
        "-m",
        "deltarule",
        "train",
        "rows.csv",
        "--target=y",
        "--memory=1MB",
        "--epochs=9999",
    ]
    with subprocess.Popen(command, cwd=tmp_path) as process:
        while process.poll() is None and not list(tmp_path.glob(".*.part/*.arrow")):
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
    assert process.returncode == 130 and [path.name for path in tmp_path.iterdir()] == ["rows.csv"]


def test_a_killed_command_ends_with_the_same_file_and_clears_up(tmp_path):
    table().write_parquet(tmp_path / "rows.parquet")
    program = (
        "from deltarule.tabular.streaming import checkpoint; checkpoint.SECONDS_BETWEEN_SAVES = 0;"
        "from deltarule.cli import main; main()"
    )
    flags = ["train", "rows.parquet", "--target=y", "--memory=1MB", "--ensemble-size=2", "--epochs=5", "-o"]
    subprocess.run([sys.executable, "-m", "deltarule", *flags, "unbroken"], cwd=tmp_path, check=True)
    with subprocess.Popen([sys.executable, "-c", program, *flags, "killed"], cwd=tmp_path) as process:
        while process.poll() is None and not (
            list(tmp_path.glob(".*.part/all-0.*")) and _has_begun(tmp_path)
        ):
            time.sleep(0.01)
        process.kill()
    assert not (tmp_path / "killed").exists() and list(tmp_path.glob(".*.part"))
    subprocess.run([sys.executable, "-m", "deltarule", *flags, "killed"], cwd=tmp_path, check=True)
    assert np.array_equal(*(load(tmp_path / name).predict(table()) for name in ("killed", "unbroken")))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["killed", "rows.parquet", "unbroken"]


def _has_begun(folder):
    """Whether a network has been saved since the chunks were written."""
    written = max(path.stat().st_mtime for path in folder.glob(".*.part/all-*"))
    return any(path.stat().st_mtime > written for path in folder.glob("killed.checkpoint/[0-9]*.network"))
