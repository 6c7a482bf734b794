"""From the outputs of a model's networks to its answers."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

LARGEST_LOG = 30.0  # of an output with a log link, so that a trend cannot overflow


@dataclass(frozen=True)
class Decoding:
    """What the networks' outputs mean.

    - "regression": output j is a target, as shift[j] + scale[j]·output, and at least floor[j]. With a
      `log_link`, exp(output) takes the output's place.
    - "classification": output j is the probability of `classes[j]`.
    - "multilabel": output j is the probability that label `classes[j]` applies; any number of them may.
    """

    task: Literal["regression", "classification", "multilabel"]
    targets: tuple[str, ...] = ()  # the names of the target columns, if they had any
    classes: np.ndarray | None = None
    shift: np.ndarray | None = None
    scale: np.ndarray | None = None
    flat: bool = True  # a single number comes as shape (rows,), not (rows, 1)
    log_link: bool = False
    floor: np.ndarray | None = None  # 0 for a target that is never negative, else −∞
    # The answer is the class whose probability times its weight is highest. A threshold t is (t, 1 − t).
    decision_weights: np.ndarray | None = None

    def answers(self, outputs: np.ndarray) -> np.ndarray:
        """Labels, or numbers in the units of the targets."""
        if self.task == "multilabel":
            return (outputs > 0.5).astype(np.int64)
        if self.classes is not None:
            return self.classes[self.choices(outputs)]
        numbers = self.numbers(outputs)
        return numbers[:, 0] if self.flat and outputs.shape[1] == 1 else numbers

    def choices(self, outputs: np.ndarray) -> np.ndarray:
        """The index of each row's predicted class."""
        return (outputs if self.decision_weights is None else outputs * self.decision_weights).argmax(axis=1)

    def numbers(self, outputs: np.ndarray) -> np.ndarray:
        """A regression's answers, of shape (rows, targets)."""
        if self.log_link:
            outputs = np.exp(np.minimum(outputs, LARGEST_LOG))
        if self.shift is not None and self.scale is not None:
            outputs = outputs * self.scale + self.shift
        return outputs if self.floor is None else np.maximum(outputs, self.floor)
