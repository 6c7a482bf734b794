import numpy as np
import pytest

from deltarule import InputError, Network

X = np.array([[1, 1], [1, 0], [0, 1], [0, 0]])
XOR, AND = np.array([0, 1, 1, 0]), np.array([1, 0, 0, 0])


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("cause", "shape", "patterns", "options"),
    [
        ("no hidden layer", {"sizes": [2, 1]}, (X, XOR), {}),
        ("no thresholds", {"sizes": [2, 1], "thresholds": False}, (X, AND), {}),
        ("target out of range", {}, (X, 2 * XOR - 1), {}),
        ("contradictory patterns", {}, (X[[0, 1, 2, 1]], XOR), {}),
        ("no tolerance", {}, (X, XOR), {"tolerance": 0}),
        ("rate too small", {}, (X, XOR), {"rate": 0.0001}),
        ("rate too small", {"sizes": [2, 1]}, (X, AND), {"rate": 0.0001}),
        ("rate too large", {}, (X, XOR), {"rate": 500}),
        ("rate too large", {"activation": ["tanh", "identity"]}, (X, XOR), {"rate": 5}),
        ("too few trials", {"sizes": [2, 4, 1]}, (X, XOR), {"max_trials": 100}),
        ("saturated units", {}, (X * 1000 + 1000, XOR), {}),
        ("saturated units", {"gain": 300}, (X, XOR), {}),
        ("local minimum", {"sizes": [2, 1, 1]}, (X, XOR), {}),
    ],
)
def test_a_failed_run_names_its_cause(cause, shape, patterns, options, seed):
    run = Network(**{"sizes": [2, 2, 1]} | shape, seed=seed).learn(*patterns, **options)
    assert not run.converged
    assert run.diagnosis.cause == cause
    assert run.diagnosis.advice in str(run)


def test_unlucky_starts_of_xor_are_local_minima():
    runs = [Network([2, 2, 1], init="centred", seed=seed).learn(X, XOR) for seed in range(40)]
    assert {run.diagnosis and run.diagnosis.cause for run in runs} == {None, "local minimum"}


def test_an_overflow_ends_the_run_and_is_not_saved():
    network = Network([2, 2, 1], "identity", seed=0)
    assert network.learn(X, XOR, rate=50).trials < 100
    network.draw()
    assert network.learn(X * 1e10, XOR, rate=1e300).diagnosis.cause == "rate too large"
    with pytest.raises(InputError, match="overflowed"):
        network.to_model()
