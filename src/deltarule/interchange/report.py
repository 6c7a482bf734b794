"""What `export` reports."""

from dataclasses import dataclass

from deltarule.support.errors import counted

_LARGE_FOR_A_CHIP = 100_000


@dataclass(frozen=True)
class Exported:
    """What was written, and how it compared with `predict`. Sizes are in bytes."""

    path: str
    size: int
    precision: str
    doubles: tuple[str, ...]  # the inputs and outputs that are in double precision
    flash: int | None  # of the constants of a C header
    linked: int | None  # an estimate of its flash on a Cortex-M0, with its code and the library's routines
    stack: int | None
    runner: str | None  # None if the check could not run
    difference: float | None  # the largest, in `unit`
    added_error: float | None  # for int8: the root mean square difference on the user's rows
    labels_changed: int | None
    unit: str
    made_up_rows: int
    own_rows: int

    def __str__(self) -> str:
        heading = f"Wrote {self.path} ({_kilobytes(self.size)}), in {self.precision}."
        return "\n".join([heading, *self._sizes(), *self._check()])

    def _sizes(self) -> list[str]:
        lines = []
        if self.doubles:
            more = f" and {len(self.doubles) - 8:,} more" if len(self.doubles) > 8 else ""
            lines.append(f"In double precision: {', '.join(self.doubles[:8])}{more}.")
        if self.flash is None or self.linked is None or self.stack is None:
            return lines
        lines.append(
            f"Its constants take {_kilobytes(self.flash)} of flash. With its code and the library's routines"
            f" that is about {_kilobytes(self.linked)} on a Cortex-M0, and a call takes about"
            f" {_kilobytes(self.stack)} of stack."
        )
        if self.precision == "float64":
            lines.append(
                "On a microcontroller, double arithmetic is slow and large; try --precision float32."
            )
        if self.flash > _LARGE_FOR_A_CHIP:
            smaller = "" if self.precision == "int8" else ", or export with --precision int8"
            lines.append(f"For a smaller header, train a table with --small or --max-size{smaller}.")
        return lines

    def _check(self) -> list[str]:
        own = f"{counted(self.own_rows, 'row')} of yours"
        rows = f"{own} and " * bool(self.own_rows) + counted(self.made_up_rows, "made-up row")
        exactly = ": it equals the integer arithmetic exactly" * (self.precision == "int8")
        checked = f"Checked with {self.runner} on {rows}{exactly}."
        lines = [checked if self.runner else "It has NOT been checked."]
        if self.added_error is not None:
            effect = f"adds an error of {self.added_error:.2g} (root mean square)"
            if self.labels_changed is not None:
                effect = f"changes {counted(self.labels_changed, 'label')} and {effect}"
            lines.append(f"On {own}, int8 {effect}.")
        if self.difference is not None:
            lines.append(f"The largest difference from predict is {self.difference:.1e} {self.unit}.")
        return lines


def _kilobytes(size: int) -> str:
    return f"{size / 1e3:,.1f} kB" if size < 1e6 else f"{size / 1e6:,.1f} MB"
