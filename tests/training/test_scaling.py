import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.metrics import log_loss, mean_pinball_loss, mean_poisson_deviance, mean_squared_error

from deltarule.training.scaling import input_scaling, target_scaling
from deltarule.training.scores import constant_loss
from deltarule.training.trainer import Loss

random = np.random.default_rng(0)
TIMES, FLAGS = 1.7e9 + random.normal(size=400), random.random(400) < 0.2
X = np.column_stack([TIMES, FLAGS, 900 * FLAGS, np.full(400, 0.1), np.zeros(400)])
COUNTS = random.integers(0, 4, 400)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_only_columns_that_are_mostly_non_zero_are_centred(form):
    shift, scale, constant = input_scaling(form(X), None)
    assert_allclose(shift, [TIMES.mean(), 0, 0, 0.1, 0], rtol=1e-14)
    assert_allclose(scale[:3], [1 / TIMES.std(), 1, 1 / 900])
    assert_array_equal(constant, [False, False, False, True, True])


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("unit", [1, 0.001])
def test_a_weight_counts_as_repeats(form, unit):
    weighted, repeated = input_scaling(form(X), unit * COUNTS), input_scaling(X.repeat(COUNTS, axis=0), None)
    assert_allclose(weighted, repeated)


def test_a_robust_loss_has_a_scale_that_ignores_outliers():
    targets = np.append(random.normal(5, 2, 2000), 1e9)[:, None]
    assert_allclose(target_scaling(targets, None, "huber"), [[5], [2]], rtol=0.1)


@pytest.mark.parametrize(
    ("loss", "guess", "metric"),
    [
        (Loss("squared_error"), DummyRegressor(), lambda *pair: mean_squared_error(*pair) / 2),
        (Loss("poisson"), DummyRegressor(), lambda *pair: mean_poisson_deviance(*pair) / 2),
        (
            Loss("quantile", 0.9),
            DummyRegressor(strategy="quantile", quantile=0.9),
            lambda *pair: mean_pinball_loss(*pair, alpha=0.9),
        ),
        (Loss("softmax_cross_entropy"), DummyClassifier(), log_loss),
    ],
)
def test_a_constant_guess_loses_what_a_dummy_does(loss, guess, metric):
    predict = getattr(guess.fit(X, COUNTS), "predict_proba", guess.predict)
    assert constant_loss(COUNTS, None, loss) == pytest.approx(metric(COUNTS, predict(X)))
