"""One small network for a device, with as few columns and knots as its size allows."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from deltarule.model.encoding import Encoding, Feature
from deltarule.model.linear import Affine, Trend, Vocabulary
from deltarule.model.model import Model
from deltarule.model.perceptron import Architecture, Perceptron
from deltarule.model.steps import Interpolate
from deltarule.support.errors import InputError
from deltarule.tables.table import Table
from deltarule.tabular.ensemble import recipe
from deltarule.tabular.ensemble.distillation import Student, teach
from deltarule.tabular.ensemble.network import architecture_of
from deltarule.tabular.ensemble.preparation import Layout
from deltarule.tabular.ensemble.recipe import Design, Variant
from deltarule.tabular.ensemble.rounds import Rounds

_MADE_UP_ROWS = 30_000
_STUDENT = recipe.STUDENT._replace(epochs=40)
_WIDTHS = (128, 96, 80, 64, 56, 48, 40, 32, 28, 24, 20, 16, 14, 12, 10, 8, 6, 4)
# The most knots of a number, how the network sees it, and its hidden layers.
_FORMS = (5, recipe.PLAIN, 2), (9, recipe.PLAIN, 3), (17, Variant(2, 1.0), 2), (33, Variant(4, 1.5), 3)
_MOST_CANDIDATES = 8
_LEAST_LOSS = 0.03  # of promise, which even a wide network with many knots has
_ROWS_FOR_IMPORTANCES = 500


def shrunk(ensemble: Model, layout: Layout, table: Table, rounds: Rounds) -> tuple[Model, Layout]:
    """The recipe's `small` network or, with a `max_size`, the best of several shapes that fit."""
    assert ensemble.encoding
    if (max_size := rounds.settings.max_bytes()) is None:
        effort = _STUDENT._replace(width=rounds.settings.width or 32, depth=2)
        lean = _lean(ensemble.encoding, layout, set(ensemble.encoding.by_column), 33)
        students = [Student(*lean, Design(effort, recipe.PLAIN))]
    else:
        students = _fitting(ensemble, layout, table, max_size)
    taught = teach(ensemble, layout, table, students, _MADE_UP_ROWS, rounds)
    best = min(range(len(students)), key=lambda index: taught[index][1])
    return taught[best][0], students[best].layout


def _fitting(ensemble: Model, layout: Layout, table: Table, max_size: int) -> list[Student]:
    """The widest network of each form, on all the columns and on ever fewer of the most important."""
    from deltarule.interchange import constant_bytes

    encoding, output = ensemble.encoding, ensemble.members[0].architecture.activations[-1]
    assert encoding

    def architecture(student: Student) -> Architecture:
        return architecture_of(student.layout, student.design, ensemble.output_count, output)

    def size(student: Student) -> int:
        network = Perceptron(architecture(student), np.float32)
        return constant_bytes(replace(ensemble, members=[network], shares=(1.0,), encoding=student.encoding))

    found: list[tuple[float, Student]] = []
    least = np.inf
    for columns, importance in _subsets(ensemble, table):
        if sum(promise > importance - _LEAST_LOSS for promise, _ in found) >= _MOST_CANDIDATES:
            break
        for knots, variant, depth in _FORMS:
            lean = _lean(encoding, layout, columns, knots, terms=max_size // 100)
            designs = [Design(_STUDENT._replace(width=width, depth=depth), variant) for width in _WIDTHS]
            shapes = [Student(*lean, design) for design in designs if lean[1].numbers or lean[1].codes]
            sizes = np.array([4 * architecture(shape).weight_count for shape in shapes])
            if not shapes or (sizes[-1] > max_size and len(columns) > 1):
                continue
            sizes += size(shapes[-1]) - sizes[-1]  # the rest is the same at any width
            least = min(least, sizes[-1])
            if sizes[-1] <= max_size:
                widest = shapes[int(np.argmax(sizes <= max_size))]
                # A guess at its promise: what it reads, less what so few units and knots must miss.
                found.append((importance - 1 / widest.design.effort.width - 0.2 / knots, widest))
    if not found:
        raise InputError(
            f"no model of this table fits in {max_size:,} bytes; the smallest takes {least:,.0f}"
        )
    return [student for _, student in sorted(found, key=lambda each: -each[0])[:_MOST_CANDIDATES]]


def _subsets(ensemble: Model, table: Table) -> Iterator[tuple[set[str], float]]:
    """Each with its share of the importance."""
    assert ensemble.encoding
    rows, _ = ensemble.encoding.encode(table.slice(0, min(len(table), _ROWS_FOR_IMPORTANCES)))
    names = np.array(list(ensemble.encoding.by_column), object)
    importances = ensemble.black_box().importances(rows, max(16, min(400, 20_000 // len(names))), 1)
    order, count = np.argsort(-importances, kind="stable"), len(names)
    while count:
        yield set(names[order[:count]]), float(importances[order[:count]].sum())
        count = count * 2 // 3


def _lean(
    encoding: Encoding, layout: Layout, columns: set[str], knots: int, terms: int | None = None
) -> tuple[Encoding, Layout]:
    """Those features of some columns that a network or the trend reads. There is no projection."""
    codes, sharp = dict(layout.codes), {lookup.column: lookup for lookup in layout.bins}
    trend, features = encoding.trend, encoding.features
    in_trend = (
        set()
        if trend is None
        else set(np.flatnonzero(np.c_[trend.time.weights, trend.slopes.weights].any(axis=1)))
    )
    if not {features[index].column for index in in_trend} <= columns:
        trend, in_trend = None, set()

    def is_kept(index: int) -> bool:
        """A table of effects cannot be thinned, so a tight form does without a long one."""
        longest = max(
            (len(step.knots) for step in features[index].steps if isinstance(step, Interpolate)), default=0
        )
        is_short = terms is None or index in sharp or longest <= knots**3 // 4
        return index in in_trend or (is_short and (index in codes or index in layout.numbers))

    kept = [index for index, feature in enumerate(features) if feature.column in columns and is_kept(index)]
    if trend:
        trend = Trend(*(Affine(part.weights[kept], part.biases) for part in (trend.time, trend.slopes)))
    lean = replace(
        encoding,
        features=tuple(
            _thinned(features[index], knots) if index in sharp else features[index] for index in kept
        ),
        vocabularies={
            name: _strongest(each, terms) for name, each in encoding.vocabularies.items() if name in columns
        },
        projection=None,
        trend=trend,
    )
    return lean, Layout(
        range(sum(index < layout.numbers.start for index in kept), len(kept)),
        [sharp[index]._replace(column=new) for new, index in enumerate(kept) if index in sharp],
        [(new, codes[index]) for new, index in enumerate(kept) if index in codes],
    )


def _thinned(feature: Feature, most: int) -> Feature:
    """The knot that the others miss by the most comes back, until there are enough."""
    line, *rest = feature.steps
    assert isinstance(line, Interpolate)
    knots, values, kept = np.array(line.knots), np.array(line.values), [0, len(line.knots) - 1]
    while (
        len(kept) < most
        and (misses := abs(np.interp(knots, knots[kept], values[kept]) - values)).max() > 0.01
    ):
        kept = sorted([*kept, int(misses.argmax())])
    return replace(feature, steps=(Interpolate.through(knots[kept], values[kept]), *rest))


def _strongest(vocabulary: Vocabulary, count: int | None) -> Vocabulary:
    """Its terms that move the scores of most rows the most. The scores keep their size."""
    if count is None or count >= len(vocabulary.terms):
        return vocabulary
    reach = np.square(vocabulary.weights).sum(axis=1) * np.exp(-vocabulary.idf)
    kept = np.sort(np.argsort(-reach, kind="stable")[: max(count, 1)])
    norms = vocabulary.idf**2 * np.exp(-vocabulary.idf)
    factor = np.float32((norms[kept].sum() / norms.sum()) ** 0.5)
    return Vocabulary(
        tuple(vocabulary.terms[index] for index in kept),
        vocabulary.idf[kept],
        vocabulary.weights[kept] * factor,
    )
