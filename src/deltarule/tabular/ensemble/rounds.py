"""Training several networks side by side, a core each, here or on a cluster, within a time limit."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from math import ceil, inf
from operator import call
from queue import Empty, PriorityQueue
from time import monotonic
from typing import NamedTuple, TypeVar

from deltarule.engine.simd.threads import in_parallel, thread_count, with_help
from deltarule.support.cluster import ClusterMap
from deltarule.tabular.ensemble.member import Job, Learner, Member
from deltarule.tabular.settings import Settings
from deltarule.tabular.streaming import checkpoint
from deltarule.tabular.streaming.chunks import ChunkFiles, KeyedRows
from deltarule.tabular.streaming.workspace import Workspace

Result = TypeVar("Result")


class _Stretch(NamedTuple):
    """Some seconds of a network's training, as a task for a worker."""

    job: int
    seed: list[int]
    time_limit: float
    state: checkpoint.State
    seconds: float


class Rounds:
    """The rounds of one fit. A network's seed follows from its place in them, never from the threads."""

    def __init__(self, settings: Settings, workspace: Workspace, report: Callable[[float], None]) -> None:
        self.settings, self.workspace, self._report = settings, workspace, report
        self.seed, self.threads = settings.seed(), thread_count(settings.n_jobs)
        self._deadline = monotonic() + (settings.time_limit or inf)
        self._number, self._done = 0, 0.0
        self._progress: list[float] = []  # of each part of this stage
        self._span = 0.0

    def map(self, tasks: Sequence[Callable[[], Result]]) -> list[Result]:
        """Each task's result. If one is interrupted, all stop."""
        return in_parallel(call, tasks, self.threads)

    @contextmanager
    def stage(self, share: float, parts: int) -> Iterator[None]:
        """Work that takes up `share` of what is left of the progress bar."""
        self._progress, self._span = [0.0] * parts, share * (1 - self._done)
        yield
        self._done += self._span

    def report(self, part: int, done: float) -> None:
        self._progress[part] = done
        self._report(self._done + self._span * sum(self._progress) / len(self._progress))

    def train(self, jobs: Sequence[Job], share: float, on_cluster: bool = False) -> list[Member]:
        """The round takes up `share` of what is left of the progress bar and of the time."""
        self._number += 1
        end = monotonic() + share * (self._deadline - monotonic())
        client = self.workspace.client if on_cluster else None
        threads = max(1, sum(client.nthreads().values())) if client else self.threads

        def begin(index: int, unfinished: int = len(jobs)) -> Learner:
            learner = Learner(
                jobs[index], self._seed(index), (end - monotonic()) / ceil(unfinished / threads)
            )
            if (saved := self.workspace.checkpoint) and (state := saved.load(self._name(index))):
                learner.resume(state)
            return learner

        with self.stage(share, len(jobs)):
            if not (client or any(job.lesson.others for job in jobs)):
                return self._train_by_turns(jobs, begin)
            learners = {i: begin(i) for i in sorted(range(len(jobs)), key=lambda index: -jobs[index].cost)}
            if client:
                self._train_on(ClusterMap(client, _train_stretch, list(jobs)), learners)
            self._train_in_step(learners)
        return [learners[index].member() for index in range(len(jobs))]

    def _train_by_turns(self, jobs: Sequence[Job], begin: Callable[[int, int], Learner]) -> list[Member]:
        """A free core takes the network with the most work left. The last few take turns, to end together."""
        waiting: PriorityQueue[tuple[float, int, Learner | None]] = PriorityQueue()
        for index, job in enumerate(jobs):
            waiting.put((-job.cost, index, None))
        members: dict[int, Member] = {}

        def work(_thread: int) -> None:
            with suppress(Empty):
                while True:
                    _, index, learner = waiting.get_nowait()
                    learner = learner or begin(index, len(jobs) - len(members))
                    while learner.done < 1:
                        self._take_turn(index, learner)
                        if self.threads < len(jobs) - len(members) < 2 * self.threads:
                            break
                    if learner.done < 1:
                        waiting.put((-jobs[index].cost * (1 - learner.done), index, learner))
                    else:
                        members[index] = learner.member()

        with_help(work, min(self.threads, len(jobs)))
        return [members[index] for index in range(len(jobs))]

    def _train_in_step(self, learners: dict[int, Learner]) -> None:
        """The networks share each chunk, and the next is read meanwhile."""
        read: dict[tuple[ChunkFiles, int] | None, KeyedRows] = {}
        while turns := [each.turn for each in learners.values() if each.done < 1]:
            turn = min(turns)
            due = {index: each for index, each in learners.items() if each.turn == turn and each.done < 1}
            files = list({file for each in due.values() if (file := each.file_for(turn + 1))})
            tasks: list[Callable[[], KeyedRows | None]] = [partial(ChunkFiles.read, *file) for file in files]
            tasks += [
                partial(self._take_turn, i, each, read.get(each.file_for(turn))) for i, each in due.items()
            ]
            read = {file: rows for file, rows in zip(files, self.map(tasks), strict=False) if rows}

    def _train_on(self, cluster: ClusterMap, learners: dict[int, Learner]) -> None:
        """States come back often, so a lost worker loses little, and the checkpoint stays here."""
        while stretches := [
            _Stretch(
                index, self._seed(index), each.time_limit, each.state(), checkpoint.SECONDS_BETWEEN_SAVES
            )
            for index, each in learners.items()
            if each.done < 1
        ]:
            for stretch, state in cluster.map(stretches):
                learners[stretch.job].resume(state)
                self._record(stretch.job, learners[stretch.job])

    def _take_turn(self, index: int, learner: Learner, rows: KeyedRows | None = None) -> None:
        learner.take_turn(rows, partial(self.report, index))
        self._record(index, learner)

    def _record(self, index: int, learner: Learner) -> None:
        if (saved := self.workspace.checkpoint) and saved.is_due(self._name(index), learner.done == 1):
            saved.save(self._name(index), learner.state())
        self.report(index, learner.done)

    def _seed(self, index: int) -> list[int]:
        return [self.seed, self._number, index]

    def _name(self, index: int) -> str:
        return f"{self._number}-{index}"


def _train_stretch(jobs: list[Job], stretch: _Stretch) -> checkpoint.State:
    learner, end = Learner(jobs[stretch.job], stretch.seed, stretch.time_limit), monotonic() + stretch.seconds
    learner.resume(stretch.state)
    learner.take_turn()
    while learner.done < 1 and monotonic() < end:
        learner.take_turn()
    return learner.state()
