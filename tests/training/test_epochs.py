"""The epoch loop and its stopping rule."""

from copy import deepcopy
from itertools import count

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from deltarule.model.history import History
from deltarule.model.perceptron import Architecture, Perceptron
from deltarule.training.epochs import EpochLoop, StoppingRule, StopReason
from deltarule.training.trainer import Batching, Data, Loss, StepSettings, Trainer

X = np.random.default_rng(0).normal(size=(60, 3))
DATA = Data(X, X @ [1.0, -2.0, 0.5])


def loop_and_rule(rows=None, rate=0.01, **settings):
    perceptron = Perceptron(Architecture((3, 1), ("identity",)), np.float64)
    trainer = Trainer(perceptron, Loss("squared_error"), Batching(10))
    loop = EpochLoop(trainer, trainer.examples(DATA, rows), rows, lambda done: StepSettings(rate=rate), 20, 0)
    return loop._replace(**settings), StoppingRule(perceptron.parameters, History())


def judged(errors, **settings):
    """A rule after epochs with these errors, where epoch n leaves the weight n."""
    rule = StoppingRule(np.zeros(1), History(), **settings)
    for number, error in enumerate(errors):
        rule.parameters[:], rule.validate = number, lambda error=error: error
        if rule.finish_epoch(0.0):
            break
    rule.restore_kept()
    return rule


def test_it_stops_when_patience_has_run_out_and_keeps_the_best():
    rule = judged([5.0, 3.0, 2.95, 4.0, 3.0, 1.0], patience=2, tol=0.1)
    assert (len(rule.history.loss), rule.history.best_epoch, rule.parameters[0]) == (5, 2, 2)


def test_a_later_epoch_is_kept_if_it_is_within_a_standard_error():
    best, noise = np.ones(100), np.resize([1.0, -1.0], 100)  # a standard error of 0.1
    assert judged([best, best + noise + 0.09, best + noise + 0.11]).parameters[0] == 1


def test_the_average_is_the_plain_mean_until_its_span_is_reached():
    assert judged([None] * 5, averaged_epochs=5).parameters[0] == pytest.approx(2)
    assert judged([None] * 6, averaged_epochs=5).parameters[0] == pytest.approx(2 + (5 - 2) / 5)


def test_a_shuffle_keeps_the_rows_that_repeat():
    rows = np.repeat([3, 7], [15, 5])
    loop, rule = loop_and_rule(rows)
    loop.run(rule)
    order = loop.examples.order
    assert sorted(order) == list(rows) != list(order)


def test_a_time_limit_hurries_the_schedule(monkeypatch):
    monkeypatch.setattr("deltarule.training.epochs.monotonic", count().__next__)
    shares = []
    loop, rule = loop_and_rule(time_limit=10, schedule=lambda done: shares.append(done) or StepSettings())
    loop.run(rule)
    assert shares == pytest.approx([0.1, 0.3, 0.5, 0.7, 0.9])


def test_a_cancelled_run_resumes_to_the_same_weights():
    def cancel(done):
        if done > 0.43:
            raise KeyboardInterrupt
        return StepSettings(rate=0.01)

    (whole, unbroken), (loop, rule) = loop_and_rule(), loop_and_rule()
    whole.run(unbroken)
    with pytest.raises(KeyboardInterrupt):
        loop._replace(schedule=cancel).run(rule)
    assert len(rule.history.loss) == 9
    loop.run(rule)
    assert_array_equal(rule.parameters, unbroken.parameters)


def test_an_epoch_that_diverges_is_undone():
    loop, rule = loop_and_rule()
    loop._replace(epochs=3).run(rule)
    before = deepcopy(rule)
    assert loop._replace(schedule=lambda _: StepSettings("sgd", 1e200)).run(rule) == StopReason.DIVERGED
    assert_array_equal(rule.parameters, before.parameters)
    assert rule.history == before.history
