"""Random starts. Each gives a layer's matrix: a row of weights for each input, then one of thresholds."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator


def unit(random: Generator, inputs: int, units: int, hidden: bool) -> np.ndarray:
    return random.random((inputs + 1, units))


def centred(random: Generator, inputs: int, units: int, hidden: bool) -> np.ndarray:
    return random.uniform(-1, 1, (inputs + 1, units))


def glorot(random: Generator, inputs: int, units: int, hidden: bool) -> np.ndarray:
    return centred(random, inputs, units, hidden) * (6 / (inputs + units)) ** 0.5


def fan_in(random: Generator, inputs: int, units: int, hidden: bool) -> np.ndarray:
    """Steep hidden units under small output weights.

    Units with few inputs fall into fewer local minima if their weights share a sign. Units with many need
    both signs, and weights that shrink with their number, or they start saturated.
    """
    drawn = centred(random, inputs, units, hidden)
    if not hidden:
        return 0.3 * drawn
    if inputs <= 3:
        drawn = abs(drawn)
    drawn[:-1] *= 3 if inputs <= 3 else 5 / inputs**0.5
    return drawn


STARTS: dict[str, Callable[[Generator, int, int, bool], np.ndarray]] = {
    "fan-in": fan_in,
    "glorot": glorot,
    "centred": centred,
    "unit": unit,
}
