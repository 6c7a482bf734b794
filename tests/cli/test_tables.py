"""train, predict, evaluate and inspect, run as a user runs them."""

import io
import json
import signal
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_tweedie_deviance

from deltarule import load
from deltarule.cli import main

QUICK = ["--ensemble-size", "2", "--width", "16", "--epochs", "25"]


class Outcome(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("warnings.showwarning", None)
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["deltarule", *arguments])
        with pytest.raises(SystemExit) as ended:
            main()
        return Outcome(ended.value.code, *capfd.readouterr())

    return run


@pytest.fixture
def houses(tmp_path):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"id": [f"{n:05}" for n in range(300)], "area": random.uniform(30, 200, 300).round(1)}
    )
    frame["town"] = random.choice(["Graz", "Linz", "Wels"], 300)
    frame["price"] = (frame.area * np.where(frame.town == "Graz", 4000, 2500)).round()
    frame["dear"] = np.where(frame.price > 350_000, "Yes", "No")
    frame.to_csv(tmp_path / "houses.csv", index=False)
    return frame


def trained(run, *arguments):
    outcome = run("train", *arguments, *QUICK, "--json")
    assert outcome.code == 0, outcome.err
    return json.loads(outcome.out)


def score(report, measure):
    return next(each for each in report["scored"]["scores"] if each["measure"] == measure)


def test_train_says_what_it_read_and_how_good_it_is(run, houses):
    outcome = run("train", "houses.csv", "--target", "price", *QUICK)
    assert "300 rows" in outcome.err
    assert "id (ID)" in outcome.err
    assert "constant guess" in outcome.out
    assert "Saved houses.safetensors" in outcome.out
    r2 = score(json.loads(run("inspect", "houses.safetensors", "--json").out), "r2")
    assert r2["model"] > 0.95
    assert abs(r2["constant"]) < 0.05
    assert "area" in run("inspect", "houses.safetensors").out


def test_predict_gives_labels_probabilities_and_kept_columns(run, houses):
    trained(run, "houses.csv", "--target", "dear", "-o", "m")
    answer = pd.read_csv(
        io.StringIO(run("predict", "m", "houses.csv", "--keep", "id").out), dtype={"id": str}
    )
    assert list(answer) == ["id", "prediction", "probability_No", "probability_Yes"]
    assert list(answer.id) == list(houses.id)
    assert list(answer.prediction) == list(load("m").predict(houses))
    evaluated = json.loads(run("evaluate", "m", "houses.csv", "--json").out)["scores"][0]
    assert evaluated["model"] == (answer.prediction == houses.dear).mean() > 0.95


def test_evaluate_counts_the_rows_with_a_new_category(run, houses):
    trained(run, "houses.csv", "--target", "price", "--kind", "dear=unused", "-o", "m")
    Path("new.csv").write_text("town,area,price\nGraz,100,400000\nParis,90,900000\n")
    assert "1 row had a category that training did not see" in run("evaluate", "m", "new.csv").err


def test_predict_reads_a_pipe_and_tells_of_strange_rows(run, houses):
    trained(run, "houses.csv", "--target", "price", "--kind", "dear=unused", "-o", "m")
    command = [sys.executable, "-m", "deltarule", "predict", "m", "-"]
    done = subprocess.run(
        command, input="TOWN;area\ngraz;100,5\n;\nParis;9000\n", capture_output=True, text=True
    )
    heading, graz, *others = done.stdout.split()
    assert (heading, len(others)) == ("prediction", 2)
    assert float(graz) == pytest.approx(402_000, rel=0.06)
    assert "1 row lies far outside" in done.stderr
    assert "1 row had a category that training did not see" in done.stderr


@pytest.mark.parametrize("labels", [("007", "7"), ("TRUE", "false"), ("1", "2"), ("2.50", "3.0")])
def test_labels_come_back_as_they_were_spelled(run, houses, labels):
    houses.assign(dear=np.where(houses.area > 100, *labels)).to_csv("t.csv", index=False)
    trained(run, "t.csv", "--target", "dear", "-o", "m")
    assert {line.split(",")[0] for line in run("predict", "m", "t.csv").out.split()[1:]} == set(labels)


def test_every_form_of_a_table_gives_the_same_model(run, houses):
    houses.to_csv("a.csv.gz", sep=";", decimal=",", index=False, encoding="utf-16")
    houses.to_parquet("b.parquet")
    houses.to_excel("c.xlsx", index=False, startrow=2, startcol=1)
    houses[::-1].to_json("d.jsonl", orient="records", lines=True)
    answers = set()
    for name in ("houses.csv", "a.csv.gz", "b.parquet", "c.xlsx", "d.jsonl"):
        trained(run, name, "--target", "price", "-o", "m")
        answers.add(run("predict", "m", "houses.csv" if name == "d.jsonl" else name).out)
    assert len(answers) == 1


def test_the_task_is_worked_out_and_can_be_overruled(run, houses):
    houses.assign(rooms=houses.area // 40).to_csv("t.csv", index=False)
    assert trained(run, "t.csv", "--target", "rooms")["task"] == "regression"
    assert trained(run, "t.csv", "--target", "rooms", "--task", "classification")["task"] == "classification"
    both = trained(run, "t.csv", "--target", "area", "--target", "price")
    assert run("predict", both["model"], "t.csv").out.startswith("prediction_area,prediction_price\n")


def test_rows_without_a_target_are_counted(run, houses):
    houses.assign(price=houses.price.mask(houses.index < 7)).to_csv("t.csv", index=False)
    report = trained(run, "t.csv", "--target", "price")
    assert (report["rows"], report["notes"]) == (293, ["left out 7 rows without a target"])


def test_a_class_that_is_spelled_like_a_gap_is_kept(run, houses):
    houses["region"] = houses.town.map({"Graz": "NA", "Linz": "EU", "Wels": "AS"})
    houses.to_csv("t.csv", index=False)
    houses[houses.region == "NA"].to_csv("few.csv", index=False)
    assert trained(run, "t.csv", "--target", "region", "--validation", "few.csv", "-o", "m")["rows"] == 300
    report = json.loads(run("evaluate", "m", "few.csv", "--json").out)
    assert (report["rows"], report["scores"][0]["model"]) == (sum(houses.region == "NA"), 1)


def noise(rows):
    random = np.random.default_rng(0)
    return pd.DataFrame(random.normal(size=(rows, 9)).round(4)).add_prefix("x")


def test_duplicates_do_not_flatter_the_score(run):
    pd.concat([noise(100)] * 8).to_csv("t.csv", index=False)
    report = trained(run, "t.csv", "--target", "x0")
    assert "duplicates kept together" in report["scored"]["how"]
    assert score(report, "r2")["model"] < 0.15


def test_a_time_stamp_makes_the_score_come_from_the_latest_rows(run):
    frame = noise(200).assign(when=pd.date_range("2025-01-01", periods=200), y=np.arange(200) + 0.5)
    frame.to_csv("t.csv", index=False)
    report = trained(run, "t.csv", "--target", "y")
    assert report["scored"]["how"] == 'the latest by "when"'
    assert score(report, "mae")["constant"] == pytest.approx(100)  # the means of rows 0–159 and 160–199
    assert trained(run, "t.csv", "--target", "y", "--shuffled")["scored"]["how"] == "chosen at random"


@pytest.mark.parametrize("first", [1_700_000_000, 20_250_101])
def test_a_time_stamp_may_be_a_number_and_need_not_be_an_input(run, first):
    noise(28).assign(timestamp=first + np.arange(28)).to_csv("t.csv", index=False)
    assert trained(run, "t.csv", "--target", "x0")["scored"]["how"] == 'the latest by "timestamp"'
    report = trained(run, "t.csv", "--target", "x0", "--time", "timestamp", "--kind", "timestamp=unused")
    assert report["columns"][-1] == {"name": "timestamp", "kind": "unused", "reason": "the time"}


def test_scores_keep_the_units_of_a_tiny_target(run, houses):
    houses.assign(price=houses.price * 1e-200).to_csv("t.csv", index=False)
    rmse = score(trained(run, "t.csv", "--target", "price"), "rmse")
    assert rmse["constant"] / 1e-200 == pytest.approx(houses.price.std(), rel=0.1)


def test_groups_weights_and_the_users_own_rows(run, houses):
    houses.assign(street=houses.index // 10, w=1 + houses.index % 3).to_csv("t.csv", index=False)
    report = trained(run, "t.csv", "--target", "price", "--group", "street", "--weight", "w")
    assert (report["scored"]["rows"], report["scored"]["how"]) == (60, 'whole groups of "street"')
    assert {"street", "w"}.isdisjoint(column.name for column in load(report["model"]).schema.used)
    houses[:33].to_csv("own.csv", index=False)
    assert trained(run, "houses.csv", "--target", "price", "--validation", "own.csv")["scored"]["rows"] == 33


def test_validation_rows_that_are_training_rows_are_pointed_out(run, houses):
    report = trained(run, "houses.csv", "--target", "price", "--validation", "houses.csv")
    assert "300 are in the training table too" in report["scored"]["how"]


def test_no_file_is_replaced_unasked(run, houses, tmp_path):
    (tmp_path / "houses.safetensors").write_text("precious")
    assert trained(run, "houses.csv", "--target", "price")["model"] == "houses-2.safetensors"
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for arguments in (
        ("train", "houses.csv", "--target", "price", "-o", "./houses.csv"),
        ("train", "houses.csv", "--target", "price", "--report", "houses.csv"),
        ("predict", "houses-2.safetensors", "houses.csv", "-o", "houses.csv"),
        ("predict", "houses-2.safetensors", "houses.csv", "-o", "houses-2.safetensors"),
    ):
        assert "would overwrite" in run(*arguments).err
    assert before == {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert before[tmp_path / "houses.safetensors"] == b"precious"


@pytest.mark.parametrize(
    ("content", "arguments", "message"),
    [
        ("", ["train", "absent.csv", "--target", "y"], "absent.csv"),
        ("x,price\n1,2\n3,4\n", ["train", "t.csv", "--target", "prise"], 'did you mean "price"?'),
        ("", ["train", "t.csv", "--target", "y"], "empty"),
        ("x,y\n", ["train", "t.csv", "--target", "y"], "no rows"),
        ("x,y\n1,a\n2,a\n5,a\n", ["train", "t.csv", "--target", "y"], "only one class"),
        ("x,y\n1,a\ninf,b\n5,a\n", ["train", "t.csv", "--target", "y"], 'column "x" has infinite values'),
        ("x,y\n1,\n2,\n", ["train", "t.csv", "--target", "y"], "no row has a value"),
        ("y\n1\n2\n", ["train", "t.csv", "--target", "y"], "nothing to learn"),
        ("x,y\n1,a\n2,b\n", ["train", "t.csv", "--target", "y", "--time-limit", "-1"], "time"),
        ("x,y\n1,a\n2,b\n", ["train", "t.csv", "--target", "y", "--time-limit", "inf"], "time"),
        ("x,y\n1,a\n2,b\n", ["train", "t.csv", "--target", "y", "-o", "data.csv"], "named like a table"),
        ("x,w,y\n1,0,a\n2,0,b\n", ["train", "t.csv", "--target", "y", "--weight", "w"], "all zero"),
        ("x,w,y\n1,0,a\n", ["train", "t.csv", "--target", "y", "--group", "w", "--time", "w"], "one role"),
        ("x,y\n1,2\n", ["predict", "t.csv", "t.csv"], "not a deltarule model"),
    ],
)
def test_bad_input_gives_one_clear_message(run, tmp_path, content, arguments, message):
    (tmp_path / "t.csv").write_text(content)
    outcome = run(*arguments)
    assert outcome.code != 0
    assert outcome.err.count("Error:") == 1
    assert message in outcome.err.partition("Error:")[2]
    assert [path.name for path in tmp_path.iterdir()] == ["t.csv"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_stops_training_and_harms_nothing(houses, tmp_path):
    (tmp_path / "m").write_text("old")
    arguments = ["train", "houses.csv", "--target", "price", "-o", "m", "--epochs", "100000000"]
    command = [sys.executable, "-m", "deltarule", *arguments]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("Predicting"))
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(4)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 130
    assert (tmp_path / "m").read_text() == "old"


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--help"], {"numpy"}),
        (["predict", "m", "houses.csv"], {"sklearn", "plotly", "pandas"}),
        (["train", "houses.csv", "--target", "dear", *QUICK], {"sklearn", "plotly", "pandas", "scipy.stats"}),
    ],
)
def test_commands_import_only_what_they_need(run, houses, arguments, unwanted):
    trained(run, "houses.csv", "--target", "price", "-o", "m")
    command = [sys.executable, "-X", "importtime", "-m", "deltarule", *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0
    assert not unwanted & {line.split()[-1] for line in done.stderr.splitlines()}
    assert "Compiling" not in done.stderr


def test_users_text_cannot_steer_the_terminal(run, houses):
    houses.rename(columns={"area": "m²\x1b[31m"}).to_csv("t.csv", index=False)
    outcomes = run("train", "t.csv", "--target", "price", *QUICK), run("inspect", "t.safetensors")
    assert all("m²" in err + out and "\x1b" not in err + out for _, out, err in outcomes)


def test_reasons_name_the_columns_that_mattered_with_their_values_and_directions(run, houses):
    trained(run, "houses.csv", "--target", "price", "--kind", "dear=unused", "-o", "m")
    answer = pd.read_csv(io.StringIO(run("predict", "m", "houses.csv", "--reasons", "3").out), dtype=str)
    assert list(answer)[1:] == [f"{part}_{n}" for n in (1, 2) for part in ("reason", "value", "contribution")]
    largest = answer.iloc[houses.area.where(houses.town == "Linz").idxmax()]
    assert (largest.reason_1, largest.reason_2, largest.value_2) == ("area", "town", "Linz")
    assert float(largest.contribution_1) > 0 > float(largest.contribution_2)
    assert list(json.loads(run("inspect", "m", "--json").out)["feature_importances"]) == ["area", "town"]


def test_an_interval_holds_its_share_of_new_rows(run):
    random = np.random.default_rng(0)
    x = random.uniform(1, 5, 3000)
    frame = pd.DataFrame({"x": x, "y": 10 * x + x * random.normal(size=3000)})
    frame[:2000].to_csv("t.csv", index=False)
    frame[2000:].to_csv("new.csv", index=False)
    run("train", "t.csv", "--target", "y", "-o", "m")
    answer = pd.read_csv(io.StringIO(run("predict", "m", "new.csv", "--interval", "0.8", "--keep", "y").out))
    assert answer.y.between(answer.lower, answer.upper).mean() == pytest.approx(0.8, abs=0.04)
    assert np.corrcoef(answer.upper - answer.lower, x[2000:])[0, 1] > 0.9
    assert answer[["lower", "upper"]].to_numpy() == pytest.approx(
        load("m").predict_interval(frame[2000:], 0.8)
    )


def test_a_size_limit_is_kept_and_its_cost_is_told(run, houses):
    report = trained(run, "houses.csv", "--target", "price", "--max-size", "2kB")
    assert report["constant_bytes"] <= 2000
    assert score(report, "r2")["full_size"] > 0.95
    assert "full size" in run("inspect", report["model"]).out


def test_a_threshold_is_saved_and_obeyed(run, houses):
    outcome = run("train", "houses.csv", "--target", "dear", "--threshold", "No=0.02", "-o", "m", *QUICK)
    assert '"No" is predicted where its probability is above 0.02' in outcome.out
    answer = pd.read_csv(io.StringIO(run("predict", "m", "houses.csv").out))
    assert list(answer.prediction == "No") == list(answer.probability_No > 0.02)
    assert "have no interval" in run("predict", "m", "houses.csv", "--interval", "0.9").err


def test_an_exposure_is_remembered_for_evaluate(run, houses):
    trained(run, "houses.csv", "--target", "price", "--exposure", "area", "--loss", "tweedie", "-o", "m")
    outcome = run("predict", "m", "houses.csv")
    assert "for one unit of area" in outcome.err
    rates = pd.read_csv(io.StringIO(outcome.out)).prediction
    assert rates[houses.town == "Graz"].mean() == pytest.approx(4000, rel=0.05)
    scores = json.loads(run("evaluate", "m", "houses.csv", "--json").out)["scores"]
    assert {each["measure"]: each["model"] for each in scores}["deviance"] == pytest.approx(
        mean_tweedie_deviance(houses.price / houses.area, rates, sample_weight=houses.area, power=1.5),
        rel=1e-3,
    )


def test_predict_and_evaluate_name_a_broken_column_once(run, houses):
    trained(run, "houses.csv", "--target", "price", "-o", "m")
    houses.assign(area=houses.area * 100).to_csv("t.csv", index=False)
    for command in ("predict", "evaluate"):
        assert run(command, "m", "t.csv").err.count('"area"') == 1
