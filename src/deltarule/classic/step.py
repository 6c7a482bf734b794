"""Every number of one trial."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from deltarule.classic import render
from deltarule.classic.rule import DIGITS, Rule
from deltarule.classic.working import working

if TYPE_CHECKING:
    from deltarule.classic.network import Network


@dataclass(frozen=True, eq=False, repr=False)
class Step:
    """What the engine computed. The lists have an array for each layer, the output layer's last."""

    trial: int
    start: int
    rule: Rule
    before: "Network"
    x: np.ndarray
    t: np.ndarray
    sums: list[np.ndarray]  # u
    outputs: list[np.ndarray]
    slopes: list[np.ndarray]  # f′(a·u)
    error: float
    right: bool
    deltas: list[np.ndarray]
    after: "Network"
    outputs_after: list[np.ndarray]

    @property
    def error_after(self) -> float:
        return total_error(self.outputs_after[-1], self.t)

    def to_text(self, biases: bool = False, digits: int = DIGITS) -> str:
        """The step written out. With `biases` it speaks of b = −θ in place of thresholds."""
        return render.as_text(working(self, biases, digits))

    def to_latex(self, biases: bool = False, digits: int = DIGITS, document: bool = True) -> str:
        """A whole document, or else a piece for one that loads amsmath."""
        return render.as_latex(working(self, biases, digits), document)

    def to_html(self, biases: bool = False, digits: int = DIGITS) -> str:
        return render.as_html(working(self, biases, digits))

    def to_json(self) -> dict[str, Any]:
        layers = {name: getattr(self, name) for name in ("sums", "outputs", "deltas", "outputs_after")}
        return {
            "trial": self.trial,
            "start": self.start,
            "input": self.x.tolist(),
            "target": self.t.tolist(),
            "right": self.right,
            "error": self.error,
            **{name: [layer.tolist() for layer in values] for name, values in layers.items()},
            "before": self.before.parameters(),
            "after": self.after.parameters(),
        }

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        return self.to_html()


def total_error(outputs: np.ndarray, targets: np.ndarray) -> float:
    """½ Σ (t − o)², over the outputs of one pattern or of many."""
    with np.errstate(all="ignore"):
        return float(((targets - outputs) ** 2).sum() / 2)
