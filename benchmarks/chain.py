"""Where the time of a tabular fit goes, on up to 20,000 rows of each table that has over 15,000.

The longest chain of dependent work, and the speed-ups that it allows, are calculated from the CPU time of
each task on one thread. `deltarule train` is timed from the start of its process, and `fit` once it is warm.
"""

import subprocess
import sys
import tempfile
import time
from collections import Counter
from functools import partial
from operator import call
from pathlib import Path
from unittest.mock import patch

from benchmarks.contenders import ours
from benchmarks.folder import Task, command_line, print_table, tasks
from benchmarks.timing import mixed_frame, seconds_for
from deltarule.tabular.ensemble.member import Learner
from deltarule.tabular.ensemble.rounds import Rounds

CORES, ROWS = (4, 8, 16), 20_000


def measured(fit):
    """The seconds of the serial work, and those of each round's tasks. A network's turns are one task."""
    rounds = []

    def as_a_round(method):
        def run(*arguments, **options):
            rounds.append(Counter())
            return method(*arguments, **options)

        return run

    def timed(work):
        def run(task, *arguments):
            start = time.thread_time()
            result = work(task, *arguments)
            rounds[-1][task] += time.thread_time() - start
            return result

        return run

    @as_a_round
    def in_parallel(job, items, threads):
        return [timed(call)(partial(job, item)) for item in items]

    with (
        patch("deltarule.tabular.ensemble.rounds.in_parallel", in_parallel),
        patch("deltarule.model.shapley.in_parallel", in_parallel),
        patch.object(Rounds, "train", as_a_round(Rounds.train)),
        patch.multiple(Learner, __init__=timed(Learner.__init__), take_turn=timed(Learner.take_turn)),
    ):
        start = time.thread_time()
        fit()
    return time.thread_time() - start - sum(each.total() for each in rounds), rounds


def duration(serial, rounds, cores):
    """A round's tasks share the cores, and it ends no sooner than its longest."""
    return serial + sum(max(each.total() / cores, *each.values()) for each in rounds if each)


def figures(task: Task) -> dict[str, float]:
    table = task.X.assign(target=task.y).sample(min(ROWS, len(task.y)), random_state=0)
    X, y = table.drop(columns="target"), table.target
    fit, alone = (partial(ours(task, y, n_jobs=jobs)[0].fit, X, y) for jobs in (None, 1))
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(Path(folder, "table.csv"), index=False)
        command = [sys.executable, "-m", "deltarule", "train", "table.csv", "--target", "target", "--task"]
        command.append("classification" if task.classify else "regression")
        train = partial(subprocess.run, command, cwd=folder, check=True, capture_output=True)
        fitting, training = (min(seconds_for(work) for _ in range(2)) for work in (fit, train))
    serial, rounds = measured(alone)
    total = duration(serial, rounds, 1)
    gains = {f"{cores} cores": total / duration(serial, rounds, cores) for cores in CORES}
    chain = {"CPU time, s": total, "÷ the longest chain": total / duration(serial, rounds, 1_000)}
    return chain | gains | {"`fit`, s": fitting, "`train` ÷ `fit`": training / fitting}


if __name__ == "__main__":
    long = [task for task in tasks(command_line(__doc__).parse_args()) if len(task.y) > 0.75 * ROWS]
    long.append(Task("generated", *mixed_frame(ROWS), False, {}))
    print_table("A fit on about 20,000 rows", ((task.name, figures(task)) for task in long))
