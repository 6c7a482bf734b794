"""The kinds of network that an ensemble chooses among.

docs/accuracy.md gives the reasons.
"""

from math import ceil, cos, pi
from typing import NamedTuple

from deltarule.training.trainer import StepSettings

MEMBERS, GENEROUS_MEMBERS = 8, 10  # more members keep more cores busy, and take longer to predict
_WARM_UP = 0.03  # of the run
RATE, RATE_OF_LOGARITHMS = 0.15, 0.1  # with a log link, one long step can do lasting harm
_SMALL, _USUAL_ROWS, _LARGE = 8_000, 15_000, 50_000


class Variant(NamedTuple):
    """How a network sees numbers."""

    frequencies: int
    top_frequency: float  # the sines start with frequencies from about 0.1 up to this
    binned: bool = False


SMOOTH, PERIODIC, BINNED = Variant(4, 0.1), Variant(4, 4.0), Variant(4, 1.0, binned=True)
VARIANTS = PERIODIC, SMOOTH, BINNED
PLAIN, VERSATILE = Variant(0, 0.1), Variant(4, 1.5, binned=True)


class Effort(NamedTuple):
    """How much network, for how long, and how firmly it is held back."""

    width: int
    depth: int
    epochs: float  # on a table of `_USUAL_ROWS`; smaller ones get more, and larger ones fewer
    dropout: float
    decay: float
    batches: int = 16  # in an epoch, as long as they have 32 to 256 rows; up to 1,024 on a large table

    def suited_to(self, rows: int) -> "Effort":
        """A large table can hardly be overfitted, so its network is wider and is held back less.

        Elsewhere a narrow network that trains for longer is as accurate, and predicts sooner.
        """
        if rows <= _LARGE or not self.width:
            return self._replace(width=min(self.width, THOROUGH.width)) if rows < _SMALL else self
        relief = (_LARGE / rows) ** 0.5
        relieved = self._replace(dropout=self.dropout * relief**2, decay=self.decay * relief)
        if self.is_hard:
            width = 3 * self.width // 32 * 16
            return relieved._replace(width=width, epochs=self.epochs * (self.width / width) ** 1.25)
        return relieved._replace(width=2 * self.width) if rows > 8 * _LARGE else relieved

    @property
    def is_hard(self) -> bool:
        return self.width > MODEST.width

    def epochs_for(self, rows: int) -> int:
        return max(2, round(self.epochs * (_USUAL_ROWS / max(rows, 100)) ** 0.4)) if self.epochs else 0

    def batch_for(self, rows: int) -> int:
        """Evened out, so that the last batch is not short."""
        most = min(max(256, 256 * rows // _LARGE), 1024)
        return ceil(rows / ceil(rows / min(most, max(32, rows // self.batches))))

    def step(self, rate: float, done: float) -> StepSettings:
        """The rate warms up and falls in a straight line. Dropout and decay fade over the second half."""
        rate *= min(1, done / _WARM_UP) * (1 - done)
        fade = 1 if done < 0.5 else (1 + cos(pi * (2 * done - 1))) / 2
        return StepSettings(
            "muon", rate, 0.94, 0.95, decay=rate * self.decay * fade, dropout=self.dropout * fade
        )


LINEAR = Effort(0, 0, 0, 0, 0)  # the linear model as it is
ADDITIVE = Effort(0, 0, 4, 0, 0.06)
BRIEF = Effort(32, 2, 2.5, 0.1, 0.06)
MODEST = Effort(32, 3, 6, 0.1, 0.06)
THOROUGH = Effort(48, 3, 19, 0.01, 0.02, batches=24)
GENEROUS = Effort(64, 3, 42, 0.0, 0.02, batches=24)
SPREAD = Effort(32, 2, 3, 0.1, 0.06)
STUDENT = Effort(32, 3, 12, 0.0, 0.005)


class Design(NamedTuple):
    effort: Effort
    variant: Variant
