"""Encoding the rows beyond the sample, as the sample's preparation says and under its split plan."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from math import ceil
from typing import NamedTuple

import numpy as np

from deltarule.evaluation.duplicates import fingerprints
from deltarule.evaluation.splits import SplitPlan, groups_go_on
from deltarule.support.errors import InputError
from deltarule.support.limits import MAX_CLASSES
from deltarule.tabular.dataset import Dataset
from deltarule.tabular.ensemble.preparation import EncodedRows, Preparation
from deltarule.tabular.ensemble.rounds import Rounds
from deltarule.tabular.ensemble.targets import Objective
from deltarule.tabular.streaming.chunks import ChunkFiles, KeyedRows
from deltarule.tabular.times import times_in

_SHARE_OF_THE_RUN = 0.1
_MOST_CHUNK_BYTES = 64 << 20
_BYTES_FOR_A_BATCH = 250_000_000  # of the budget, for each that is encoded at one time


class Encoded(NamedTuple):
    """With a few weighted rows that have the same total target as all, within the bounds and beyond."""

    files: ChunkFiles
    targets: list[np.ndarray]
    weights: list[np.ndarray]


class OtherRows(NamedTuple):
    sample: Dataset
    plan: SplitPlan

    def encode(
        self, preparations: Sequence[Preparation], weight_unit: float, rounds: Rounds
    ) -> list[Encoded]:
        """All rows for the first preparation. A second gets those that the test rows' split lets train."""
        assert self.sample.remainder
        remainder, workspace = self.sample.remainder, rounds.workspace
        spool, targets = remainder.spool, self.sample.y[:1].size
        count = spool.rows - len(remainder.places)
        chunk_rows = min(len(remainder.places), _MOST_CHUNK_BYTES // (4 * preparations[0].encoding.width))
        encoded = [
            Encoded(ChunkFiles(stem, ceil(count / chunk_rows), count, each.encoding.width, targets), [], [])
            for each, stem in zip(
                preparations, (workspace.scratch / "all", workspace.scratch / "scoring"), strict=False
            )
        ]
        freed = sum(path.stat().st_size for path, _ in spool.files)
        workspace.check_room(sum(each.files.size for each in encoded) - freed)
        may_train = self._training_side() if len(preparations) > 1 else None

        def encode(batch: int) -> list[tuple[KeyedRows, EncodedRows]]:
            data = remainder.take(batch)
            if not data.weights.any():
                return []
            data = data if data.weights.all() else data.take(np.flatnonzero(data.weights))
            examples, keys = data.examples(self.sample.decoding), self._keys(data)
            found: list[tuple[KeyedRows, EncodedRows]] = []
            if data.task == "classification" and examples.targets.min() < 0:
                raise InputError(f"the target has over {MAX_CLASSES:,} classes; is it an ID or a number?")
            for preparation in preparations:
                rows = preparation.rows(examples._replace(weights=examples.weights * weight_unit))
                if found and may_train:
                    rows, keys = rows.take(kept := may_train(data, keys)), keys[kept]
                found.append((KeyedRows(preparation.data(rows), keys), rows))
            return found

        random, batches = np.random.default_rng(rounds.seed), range(len(spool.files))
        at_once = max(1, min(rounds.threads, workspace.memory_for_rows // _BYTES_FOR_A_BATCH))
        with rounds.stage(_SHARE_OF_THE_RUN, 1):
            for start in batches[::at_once]:
                for found in rounds.map(
                    [partial(encode, batch) for batch in batches[start : start + at_once]]
                ):
                    for (keyed, rows), preparation, own in zip(found, preparations, encoded, strict=False):
                        own.files.deal(keyed, random)
                        _add_to_total(own, rows, preparation.objective)
                rounds.report(0, start / len(batches))
        return encoded

    def _keys(self, data: Dataset) -> np.ndarray:
        """Each row's group as the plan knows it: the user's, or that of its copies."""
        if self.plan.groups is None:
            return np.zeros(len(data.y), np.uint64)
        if data.groups is not None:
            return data.groups.clip(0).astype(np.uint64)  # a row without a group is never left out
        return fingerprints(data.table, data.inputs.select(sorted(data.inputs.names)))

    def _training_side(self) -> Callable[[Dataset, np.ndarray], np.ndarray]:
        """Tells the rows that are before the first test row in time, and in none of the test rows' groups."""
        times, groups, test = self.plan.times, self.plan.groups, self.plan.test
        stay_whole = groups is not None and (times is None or not groups_go_on(times, groups))
        held_out = (
            np.unique(groups[test].astype(np.uint64))
            if groups is not None and stay_whole
            else np.empty(0, np.uint64)
        )

        def may_train(data: Dataset, keys: np.ndarray) -> np.ndarray:
            allowed = ~np.isin(keys, held_out)
            return allowed if times is None else allowed & ~(self._times(data) >= np.nanmin(times[test]))

        return may_train

    def _times(self, data: Dataset) -> np.ndarray:
        if data.times is not None:
            return data.times
        column = data.inputs[self.plan.time_columns[0]]
        column = replace(column, kind="number") if column.kind == "unused" else column
        return times_in(data.table, data.inputs, column).values


def _add_to_total(encoded: Encoded, rows: EncodedRows, objective: Objective) -> None:
    if objective.loss.is_classification:
        return
    beyond = ((rows.targets < objective.low) | (rows.targets > objective.high)).any(axis=1)
    weights = rows.weights * ~beyond
    encoded.targets.extend([rows.targets[beyond], (weights @ rows.targets)[None] / (weights.sum() or 1)])
    encoded.weights.extend([rows.weights[beyond], weights.sum(keepdims=True)])
