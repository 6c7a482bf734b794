"""A step as a textbook writes it: each formula, the formula with its numbers in, and the result.

Formulas are plain text in which braces hold a subscript, as in `w{x1→h2}`. `render.py` typesets them.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from deltarule.classic.rule import whole

if TYPE_CHECKING:
    from deltarule.classic.network import Network
    from deltarule.classic.step import Step

SHOWN = 4  # of the layers, of a layer's units, and of the terms of a sum

# f(z), and f′ in terms of the output o, where they are short enough to spell out.
_FORMULAS = {
    "sigmoid": "1 / (1 + exp(−{z}))",
    "identity": "{z}",
    "relu": "max(0, {z})",
    "exponential": "exp({z})",
}
_SLOPES = {"sigmoid": "{o}·(1 − {o})", "tanh": "(1 − {o}²)", "identity": "1", "exponential": "{o}"}


class Equation(NamedTuple):
    name: str
    formula: str
    numbers: str
    result: str


class Section(NamedTuple):
    title: str
    remark: str
    equations: list[Equation]
    law: str = ""


def unit_names(sizes: Sequence[int]) -> list[list[str]]:
    """x1, x2, … then h1, h2, … through all the hidden layers, then o1, o2, …"""
    names, hidden = [[f"x{n + 1}" for n in range(sizes[0])]], 0
    for size in sizes[1:-1]:
        names.append([f"h{hidden + n + 1}" for n in range(size)])
        hidden += size
    return [*names, [f"o{n + 1}" for n in range(sizes[-1])]]


def shown_names(network: "Network") -> list[list[str]]:
    """The same, with a table's own names for the inputs and outputs."""
    inputs, *hidden, outputs = unit_names(network.sizes)
    return [list(network.input_names) or inputs, *hidden, list(network.target_names) or outputs]


def working(step: "Step", biases: bool, digits: int) -> list[Section]:
    return list(_Writer(step, biases, min(17, whole("digits", digits, 1))).sections())


def _excerpt(count: int) -> list[int]:
    return list(range(count)) if count <= SHOWN else [*range(SHOWN - 2), count - 1]


def _joined(count: int, term: Callable[[int], str], between: str = " + ") -> str:
    terms = [term(index) for index in _excerpt(count)]
    return between.join(terms if count <= SHOWN else [*terms[:-1], "…", terms[-1]])


class _Writer:
    def __init__(self, step: "Step", biases: bool, digits: int) -> None:
        self.step, self.rule, self.digits, self.network = step, step.rule, digits, step.before
        self.sizes, self.names = step.before.sizes, unit_names(step.before.sizes)
        self.last = len(self.sizes) - 2
        self.values = [step.x, *step.outputs]
        self.weights, self.new_weights, self.gains = (
            step.before.weights,
            step.after.weights,
            step.before.gains,
        )
        self.offset, self.letter, self.sign = ("bias", "b", "+") if biases else ("threshold", "θ", "−")
        self.offsets, self.new_offsets = (
            n.biases if biases else n.thresholds for n in (step.before, step.after)
        )
        self.with_gain = self.rule.learn_gain or any((gains != 1).any() for gains in self.gains)

    def sections(self) -> Iterator[Section]:
        layers = _excerpt(self.last + 1)
        yield self._given()
        for layer in layers:
            equations = [equation for unit in self._units(layer) for equation in self._forward(layer, unit)]
            remark = (
                f"Each unit weighs its inputs and applies the {self.network.activations[layer]} function."
            )
            yield Section(f"Forward pass: {self._title(layer)}", remark.replace("_", " "), equations)
        yield Section("Error", "", [self._error("E", self.step.outputs[-1], self.step.error, "")])
        if self.step.right:
            yield Section("No update", "Every output is within the tolerance, so nothing changes.", [])
            return
        deltas, updates = (
            [part(layer) for layer in reversed(layers)] for part in (self._deltas, self._updates)
        )
        if self.rule.order == "in-place":
            yield from (section for pair in zip(deltas, updates, strict=True) for section in pair)
        else:
            yield from deltas + updates
        yield self._afterwards(layers)

    def _number(self, value: float) -> str:
        mantissa, _, power = f"{value + 0.0:.{self.digits}g}".partition("e")
        return (f"{mantissa}e{int(power)}" if power else mantissa).replace("-", "−")

    def _factor(self, value: float) -> str:
        text = self._number(value)
        return f"({text})" if value < 0 or "e" in text else text

    def _units(self, layer: int) -> list[int]:
        return _excerpt(self.sizes[layer + 1])

    def _title(self, layer: int) -> str:
        if layer == self.last:
            return "output layer"
        return "hidden layer" + (f" {layer + 1}" if self.last > 1 else "")

    def _weight(self, layer: int, unit: int, source: int, mark: str = "") -> str:
        return f"w{mark}{{{self.names[layer][source]}→{self.names[layer + 1][unit]}}}"

    def _gain(self, layer: int, unit: int) -> tuple[str, str]:
        """The gain as a leading factor, in letters and in numbers, unless all gains are 1."""
        if not self.with_gain:
            return "", ""
        return f"a{{{self.names[layer + 1][unit]}}}·", f"{self._factor(self.gains[layer][unit])}·"

    def _given(self) -> Section:
        x, t = self.step.x, self.step.t
        state = "learned" if self.rule.learn_thresholds else "frozen"
        offsets = (
            f"each {self.offset} is {state}"
            if self.network.has_thresholds
            else f"no unit has a {self.offset}"
        )
        shape = _joined(len(self.sizes), lambda layer: str(self.sizes[layer]), "-").replace("…", "...")
        remark = f"A {shape} network; {offsets}; {self.rule.order} order. A prime marks a new value."
        if max(*self.sizes, self.last + 1) > SHOWN:
            remark += " This excerpt leaves out layers, units or terms; the results include them."
        given = {
            "x": f"({_joined(len(x), lambda i: self._number(x[i]), ', ')})",
            "t": f"({_joined(len(t), lambda i: self._number(t[i]), ', ')})",
            "η": self._number(self.rule.rate),
        }
        return Section(
            "One step of backpropagation", remark, [Equation(k, "", "", v) for k, v in given.items()]
        )

    def _forward(self, layer: int, unit: int) -> Iterator[Equation]:
        name, count, x, w = (
            self.names[layer + 1][unit],
            self.sizes[layer],
            self.values[layer],
            self.weights[layer],
        )
        formula = _joined(count, lambda i: f"{self._weight(layer, unit, i)}·{self.names[layer][i]}")
        numbers = _joined(count, lambda i: f"{self._factor(w[unit, i])}·{self._factor(x[i])}")
        if self.network.has_thresholds:
            formula += f" {self.sign} {self.letter}{{{name}}}"
            numbers += f" {self.sign} {self._factor(self.offsets[layer][unit])}"
        u, activation = self.step.sums[layer][unit], self.network.activations[layer]
        yield Equation(f"u{{{name}}}", formula, numbers, self._number(u))
        function, (a, gain) = (
            _FORMULAS.get(activation, activation.replace("_", "") + "({z})"),
            self._gain(layer, unit),
        )
        formula, numbers = function.format(z=f"{a}u{{{name}}}"), function.format(z=gain + self._factor(u))
        yield Equation(name, formula, numbers, self._number(self.step.outputs[layer][unit]))

    def _error(self, name: str, outputs: np.ndarray, error: float, mark: str) -> Equation:
        t = self.step.t
        formula = _joined(len(t), lambda k: f"½·(t{k + 1} − o{k + 1}{mark})²")
        numbers = _joined(len(t), lambda k: f"½·({self._number(t[k])} − {self._factor(outputs[k])})²")
        return Equation(name, formula, numbers, self._number(error))

    def _deltas(self, layer: int) -> Section:
        equations = [self._delta(layer, unit) for unit in self._units(layer)]
        if layer == self.last:
            remark = (
                "By the chain rule: how far the output is off, times how steeply it follows its net input."
            )
            law = "δ = −∂E/∂u = −∂E/∂o · ∂o/∂u"
        else:
            age = "already changed" if self.rule.order == "in-place" else "not yet changed"
            remark = f"A hidden unit has no target. It collects the deltas above it, through weights {age}."
            law = "δ = −∂E/∂u = ∂h/∂u · Σ{k} (∂u{k}/∂h)·(−∂E/∂u{k}) = ∂h/∂u · Σ{k} w{h→k}·δ{k}"
        return Section(f"Deltas: {self._title(layer)}", remark, equations, law)

    def _delta(self, layer: int, unit: int) -> Equation:
        name, o, (a, gain) = (
            self.names[layer + 1][unit],
            self.values[layer + 1][unit],
            self._gain(layer, unit),
        )
        if spelled := _SLOPES.get(self.network.activations[layer]):
            slope, slope_numbers = spelled.format(o=name), spelled.format(o=self._factor(o))
        else:
            slope, slope_numbers = f"f′({a}u{{{name}}})", self._factor(self.step.slopes[layer][unit])
        delta, result = f"δ{{{name}}}", self._number(self.step.deltas[layer][unit])
        if layer == self.last:
            t = self.step.t[unit]
            if abs(t - o) < self.rule.tolerance:
                return Equation(delta, "", "", result)
            numbers = f"({self._number(t)} − {self._factor(o)})·{gain}{slope_numbers}"
            return Equation(delta, f"(t{unit + 1} − {name})·{a}{slope}", numbers, result)
        mark, weights = ("′", self.new_weights) if self.rule.order == "in-place" else ("", self.weights)
        w, above, names = weights[layer + 1][:, unit], self.step.deltas[layer + 1], self.names[layer + 2]
        formula = _joined(len(w), lambda k: f"{self._weight(layer + 1, k, unit, mark)}·δ{{{names[k]}}}")
        numbers = _joined(len(w), lambda k: f"{self._factor(w[k])}·{self._factor(above[k])}")
        return Equation(delta, f"{a}{slope}·({formula})", f"{gain}{slope_numbers}·({numbers})", result)

    def _updates(self, layer: int) -> Section:
        equations = [equation for unit in self._units(layer) for equation in self._update(layer, unit)]
        return Section(f"Updates: {self._title(layer)}", "", equations, "w′ = w − η·∂E/∂w = w + η·δ·∂u/∂w")

    def _update(self, layer: int, unit: int) -> Iterator[Equation]:
        name, delta = self.names[layer + 1][unit], self.step.deltas[layer][unit]
        push, pushed = f"η·δ{{{name}}}", f"{self._factor(self.rule.rate)}·{self._factor(delta)}"

        def changed(symbol: str, old: float, new: float, formula: str, numbers: str) -> Equation:
            if self.rule.momentum and self.step.trial > 1:
                formula += f" + μ·Δ{symbol}"
                numbers += f" + {self._number(self.rule.momentum)}·Δ{symbol}"
            primed = symbol.replace("{", "′{")
            return Equation(
                primed, f"{symbol} {formula}", f"{self._number(old)} {numbers}", self._number(new)
            )

        for i in _excerpt(self.sizes[layer]):
            old, new = self.weights[layer][unit, i], self.new_weights[layer][unit, i]
            terms = f"+ {push}·{self.names[layer][i]}", f"+ {pushed}·{self._factor(self.values[layer][i])}"
            yield changed(self._weight(layer, unit, i), old, new, *terms)
        if self.rule.learn_thresholds:
            old, new = self.offsets[layer][unit], self.new_offsets[layer][unit]
            yield changed(
                f"{self.letter}{{{name}}}", old, new, f"{self.sign} {push}", f"{self.sign} {pushed}"
            )
        if self.rule.learn_gain:
            a, old, u = f"a{{{name}}}", self.gains[layer][unit], self._factor(self.step.sums[layer][unit])
            terms = f"+ {push}·u{{{name}}} / {a}", f"+ {pushed}·{u} / {self._factor(old)}"
            yield changed(a, old, self.step.after.gains[layer][unit], *terms)

    def _afterwards(self, layers: list[int]) -> Section:
        step = self.step
        equations = [
            Equation(f"{self.names[layer + 1][unit]}′", "", "", self._number(step.outputs_after[layer][unit]))
            for layer in layers
            for unit in self._units(layer)
        ]
        equations.append(self._error("E′", step.outputs_after[-1], step.error_after, "′"))
        trend = (
            "fallen"
            if step.error_after < step.error
            else "risen"
            if step.error_after > step.error
            else "stayed"
        )
        return Section(
            "Afterwards", f"The same input through the new weights. The error has {trend}.", equations
        )
