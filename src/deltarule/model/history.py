"""What a training run measured."""

from dataclasses import dataclass, field


@dataclass
class History:
    """One value for each epoch or iteration. A curve that was not measured is empty."""

    loss: list[float] = field(default_factory=list)
    validation_loss: list[float] = field(default_factory=list)
    validation_score: list[float] = field(default_factory=list)
    # The index of the epoch whose weights were kept, if it was chosen on validation rows.
    best_epoch: int | None = None
