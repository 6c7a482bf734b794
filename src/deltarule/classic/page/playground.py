"""What the playground's page asks for: a run, one of its steps, or many starts."""

import re
import shlex
from collections.abc import Callable
from dataclasses import asdict, replace
from itertools import takewhile
from statistics import median
from threading import Lock
from time import monotonic
from typing import Any

import numpy as np

from deltarule.classic import arrays
from deltarule.classic.diagnosis import diagnose
from deltarule.classic.network import Network
from deltarule.classic.obstacles import handicap, impossibility
from deltarule.classic.page.replay import Replay, rendered
from deltarule.classic.problems import LARGEST_RAW_INPUT, Problem, of_points, open_problem
from deltarule.classic.rule import DEFAULT_GAIN, DEFAULT_INIT, Rule, check_choice, whole
from deltarule.classic.run import Run
from deltarule.classic.starts import STARTS
from deltarule.classic.trials import TrialLoop
from deltarule.classic.typed import typed_sizes
from deltarule.engine.simd.threads import check_cancelled, in_parallel, thread_count
from deltarule.support.errors import InputError

Message = dict[str, Any]
Send = Callable[[Message], None]

MAX_LAYERS, MAX_UNITS, MAX_POINTS, MAX_TRIALS, MAX_SECONDS = 12, 32, 500, 3_000_000, 20.0
_STARTS, _CLASSES = 100, 3
_SECONDS_TO_FIRST_MESSAGE = 0.04  # a small run fits into one message, and is drawn once
_SECONDS_BETWEEN_MESSAGES = 0.1  # a run that the page has given up ends at its next message
_COST_BETWEEN_LOOKS = 50_000_000  # multiplications between looks at the clock
_PROBLEMS = ("xor", "and", "or", "circle", "moons", "blobs", "spirals", "parity3", "parity4")
_ACTIVATIONS = ("sigmoid", "tanh", "relu", "leaky_relu", "gelu", "identity", "step")
_OUTPUTS = {
    "sigmoid, squared error": ("sigmoid", "squared-error"),
    "sigmoid, cross-entropy": ("sigmoid", "cross-entropy"),
    "softmax, cross-entropy": ("softmax", "cross-entropy"),
    "step, perceptron rule": ("step", "squared-error"),
}
_RULE = ("rate", "momentum", "tolerance", "max_trials", "batch_size", "shuffle")
_COMMON = {"problem": "xor", "gain": DEFAULT_GAIN, "thresholds": "learned", "init": DEFAULT_INIT, "seed": 0}


def page() -> str:
    return rendered(
        "playground.html",
        problems={name: _suited(open_problem(name)) for name in _PROBLEMS},
        defaults=_defaults(open_problem("xor")),
        activations=_ACTIVATIONS,
        outputs=_OUTPUTS,
        starts=STARTS,
        max_points=MAX_POINTS,
    )


def _suited(problem: Problem) -> Message:
    """The settings that come with a problem."""
    rule = Network(problem.sizes(), problem.activations()).rule_of(problem.options)
    return {
        "hidden": ",".join(map(str, problem.hidden)) or "0",
        "activation": problem.hidden_activation,
        "output": next(name for name in _OUTPUTS if _OUTPUTS[name] == (problem.output_activation, rule.loss)),
        "rate": rule.rate,
        "max_trials": rule.max_trials,
    }


def _defaults(problem: Problem) -> Message:
    return {name: getattr(Rule, name) for name in _RULE} | _COMMON | _suited(problem)


class Experiment:
    """The page's settings, checked and bounded."""

    def __init__(self, request: Message, send: Send) -> None:
        self._send, self._deadline = send, monotonic() + MAX_SECONDS
        self._next_message = monotonic() + _SECONDS_TO_FIRST_MESSAGE
        self.name = request.get("problem", "xor")
        check_choice("problem", self.name, _PROBLEMS)
        problem = open_problem(self.name)
        self.settings = settings = _defaults(problem) | request
        for name, choices in (("output", _OUTPUTS), ("activation", _ACTIVATIONS)):
            check_choice(name, settings[name], choices)
        check_choice("thresholds", settings["thresholds"], ("learned", "frozen", "none"))
        self.source = self.name
        if "training" in request:
            training = _points(request["training"])
            problem = _of_points(training, _points(request.get("validation", [])))
            self.source = re.sub(r"\.0\b| ", "", str(training.tolist()))
        output, loss = _OUTPUTS[settings["output"]]
        self.problem = replace(problem.with_output(output), hidden_activation=settings["activation"])
        self.hidden = typed_sizes("Hidden layers", str(settings["hidden"]))
        if len(self.hidden) > MAX_LAYERS or max(self.hidden, default=0) > MAX_UNITS:
            raise InputError(f"the playground takes up to {MAX_LAYERS} hidden layers of {MAX_UNITS} units")
        if not isinstance(settings["gain"], int | float):
            raise InputError("gain must be one number")
        options = {name: settings[name] for name in _RULE}
        options |= {"loss": loss, "learn_thresholds": settings["thresholds"] == "learned"}
        self.seed = whole("seed", settings["seed"], 0)
        self.rule = self._network(self.seed).rule_of(options)
        if self.rule.max_trials > MAX_TRIALS:
            raise InputError(f"the playground runs up to {MAX_TRIALS:,} trials")

    def learn(self) -> None:
        """Send the frames as they come, then the outcome, then the cause of a failure."""
        loop = self._loop(self.seed)
        first, X, T = loop.network.copy(), loop.X, loop.T
        replay, sent = Replay(loop, self.problem.validation), 0
        obstacle = impossibility(first, X, T) or handicap(first)
        shape = "-".join(map(str, first.sizes))
        title = f"{self.name}{', edited' * (self.source != self.name)}: a {shape} network"
        opening = {"description": replay.description(), "heading": f"{title} is learning"}
        opening |= {"verdict": str(obstacle or ""), **self._recipes(self.rule)}
        while not loop.finished and monotonic() < self._deadline:
            loop.advance(min(replay.wait(), _COST_BETWEEN_LOOKS // loop.cost + 1))
            replay.watch()
            if self._is_time_to_send():
                self._send(opening | {"frames": replay.frames[sent:]})
                opening, sent = {}, len(replay.frames)
        run = Run(loop.converged, loop.trials, 1, first, loop.network, X, T)
        outcome = "learns" if run.converged else "fails to learn" if self.rule.tolerance else "has trained"
        ending = {"heading": f"{title} {outcome}", "ended": True}
        if not loop.finished:
            replay.watch(always=True)
            ending["heading"] = f"{title} is out of time"
            ending["verdict"] = f"Stopped after {MAX_SECONDS:g} seconds and {loop.trials:,} trials."
            ending |= self._recipes(replace(self.rule, max_trials=max(1, loop.trials)))
        else:
            ending["verdict"] = str(run) if run.converged else str(obstacle or "Looking for the cause…")
        self._send(opening | ending | {"frames": replay.frames[sent:]})
        if loop.finished and not run.converged:
            run.diagnosis = diagnose(first, run.last, X, T, self._keep_in_touch)
            self._send({"verdict": str(run)})

    def step(self) -> None:
        """Learn again up to the trial, which gives the same numbers, and send it worked out."""
        trial, loop = whole("trial", self.settings.get("trial"), 0), self._loop(self.seed)
        self._advance(loop, trial - 1, self._keep_in_touch)
        if loop.trials < trial and (loop.finished or loop.trials < trial - 1):
            raise InputError(f"the run has no trial {trial:,}; it stopped after {loop.trials:,}")
        html = loop.step().to_html() if trial else ""
        frame = Replay(loop, self.problem.validation).frame()
        self._send({"frame": frame, "html": html, "changed": loop.last_wrong_trial})

    def starts(self) -> None:
        loops, sending = [self._loop(seed) for seed in range(_STARTS)], Lock()

        def outcomes() -> list[Message]:
            """Up to the first start that is unfinished, so that quick ones are not favoured."""
            ended = enumerate(takewhile(lambda loop: loop.finished, loops))
            return [
                {"seed": seed, "converged": loop.converged, "trials": loop.trials} for seed, loop in ended
            ]

        def report() -> None:
            check_cancelled()
            with sending:
                if self._is_time_to_send():
                    self._send({"starts": (so_far := outcomes()), "summary": f"So far: {_summary(so_far)}"})

        in_parallel(lambda loop: self._advance(loop, MAX_TRIALS, report), loops, thread_count(None))
        cut = f" The others did not end within {MAX_SECONDS:g} seconds." * (len(outcomes()) < _STARTS)
        self._send({"starts": outcomes(), "summary": _summary(outcomes()) + cut})

    def _network(self, seed: int) -> Network:
        settings, problem = self.settings, self.problem
        sizes, activations = problem.sizes(self.hidden), problem.activations(self.hidden)
        return Network(
            sizes, activations, settings["gain"], settings["init"], seed, settings["thresholds"] != "none"
        )

    def _loop(self, seed: int) -> TrialLoop:
        network = self._network(seed)
        network.rule = self.rule
        return TrialLoop(network, self.problem.X, self.problem.T, self.rule)

    def _advance(self, loop: TrialLoop, trials: int, between: Callable[[], None]) -> None:
        while loop.trials < trials and not loop.finished and monotonic() < self._deadline:
            loop.advance(min(trials - loop.trials, _COST_BETWEEN_LOOKS // loop.cost + 1))
            between()

    def _is_time_to_send(self) -> bool:
        if due := monotonic() > self._next_message:
            self._next_message = monotonic() + _SECONDS_BETWEEN_MESSAGES
        return due

    def _keep_in_touch(self) -> None:
        if self._is_time_to_send():
            self._send({})

    def _recipes(self, rule: Rule) -> Message:
        """The command and the Python that end with the weights on screen."""
        network, settings = self._network(self.seed), self.settings
        usual = asdict(network.rule_of({}))
        options = {name: value for name, value in asdict(rule).items() if value != usual[name]}
        start = {name: settings[name] for name in ("gain", "init") if settings[name] != _COMMON[name]}
        start |= {"seed": self.seed} | ({} if network.has_thresholds else {"thresholds": False})
        activations = list(network.activations)

        words = [f"deltarule learn {shlex.quote(self.source)}"]
        words += ["--hidden", ",".join(map(str, self.hidden)) or "0", "--activation", ",".join(activations)]
        overruled = {name: getattr(rule, name) for name in self.problem.options}
        for name, value in (start | options | overruled).items():
            flag = "no-" * (value is False) + name.replace("_", "-")
            words.append(f"--{flag}" if isinstance(value, bool) else f"--{flag} {value}")

        def arguments(named: Message) -> str:
            return "".join(f", {name}={value!r}" for name, value in named.items())

        lines = ["from deltarule import Network\n", f"X = {self.problem.X.tolist()}"]
        lines.append(f"T = {self.problem.T.astype(int).tolist()}")
        lines.append(f"net = Network({list(network.sizes)}, {activations}{arguments(start)})")
        lines += [f"run = net.learn(X, T{arguments(options)})", "print(run, net.weights, net.thresholds)"]
        return {"command": " ".join([*words, "--restarts 0"]), "python": "\n".join(lines)}


def _points(given: Any) -> np.ndarray:
    points = arrays.rows_of("points", given, 3) if given != [] else np.zeros((0, 3))
    if len(points) > MAX_POINTS:
        raise InputError(f"the playground takes up to {MAX_POINTS} points")
    if abs(points).max(initial=0) > LARGEST_RAW_INPUT or not np.isin(points[:, 2], range(_CLASSES)).all():
        raise InputError(f"a point is two numbers within ±{LARGEST_RAW_INPUT:g} and a class: 0, 1 or 2")
    return points


def _of_points(training: np.ndarray, validation: np.ndarray) -> Problem:
    if not len(training) or validation[:, 2].max(initial=0) > max(1, training[:, 2].max()):
        raise InputError("each class needs a training point; add one, or reset the points")
    return of_points("points", training, validation)


def _summary(outcomes: list[Message]) -> str:
    trials = [outcome["trials"] for outcome in outcomes if outcome["converged"]]
    share = f"{len(trials)} of {len(outcomes)} starts converge"
    if not trials:
        return share + "."
    return f"{share}, after {min(trials):,} to {max(trials):,} trials; the median is {median(trials):,.0f}."
