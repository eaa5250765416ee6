"""More audio, and more workers, with the `rkhs` preset."""

from functools import cached_property
from pathlib import Path

from benchmarks.harness.generated import Shape, write_audio_corpus
from benchmarks.harness.jobs import Job, run_job
from benchmarks.harness.process import Failed, python
from benchmarks.harness.race import relative_error
from benchmarks.harness.report import Record, figure
from benchmarks.scale import spans
from benchmarks.scale.forecast import Profile
from benchmarks.scale.lines import check_line, job_line

PAPER = {"preset": "rkhs"}
LARGE_CLUSTER = 100


class Hours:
    """The large corpus is run once on two workers, for both measurements."""

    def __init__(self, scratch: Path, hours: float) -> None:
        self._scratch, self._hours = scratch, hours

    @cached_property
    def _corpus(self) -> Path:
        return write_audio_corpus(self._scratch / "large", Shape.of_hours(self._hours))

    @cached_property
    def _two(self) -> Job:
        return self._logged(self._corpus, "spans")

    def _logged(self, corpus: Path, log: str) -> Job:
        logging = {
            "DASK_DISTRIBUTED__SCHEDULER__PRELOAD": repr([spans.__name__]),
            spans.LOG_VARIABLE: str(self._scratch / log),
        }
        return run_job(corpus, PAPER, 2, environment=logging)

    def thousand(self) -> list[Record]:
        shape, before = Shape.of_hours(self._hours * 1000 / 110), self._two.finished
        job = self._logged(write_audio_corpus(self._scratch / "thousand", shape), "more-spans")
        after, profile = job.finished, Profile.read(self._scratch / "more-spans", job.finished.seconds)
        stages = ", ".join(f"{name} {s.work:.0f} s" for name, s in profile.stages.items())
        note = (
            f"{shape}. {profile.tasks:,} tasks; no worker had one for {profile.idle:.0f} s. Work: {stages}."
        )
        return [
            job_line(f"{self._hours:.3g} h, two workers", self._two, "To compare with."),
            job_line(f"{shape.hours:,.0f} h, two workers", job, note),
            check_line("growth of time", after.seconds / before.seconds, at_most=1000 / 110),
            check_line("seconds in which at most one worker can have a task", profile.serial, at_most=20),
            check_line("peak GB of the main process", after.driver_gb, at_most=0.8),
            check_line("growth of a worker's peak memory", after.worker_gb / before.worker_gb, at_most=1.5),
        ]

    def growth(self) -> list[Record]:
        shapes = Shape.of_hours(self._hours / 10), Shape.of_hours(self._hours)
        small, large = run_job(write_audio_corpus(self._scratch / "small", shapes[0]), PAPER, 2), self._two
        before, after = small.finished, large.finished
        memory = max(after.driver_gb / before.driver_gb, after.worker_gb / before.worker_gb)
        note = "Recordings are segments of hard links to 64 synthetic voices, in 16-bit PCM."
        return [
            job_line(f"{shapes[0].hours:.3g} h, two workers", small, f"{shapes[0]}. {note}"),
            job_line(f"{shapes[1].hours:.3g} h, two workers", large, f"{shapes[1]}."),
            check_line("growth of time", after.seconds / before.seconds, at_most=11),
            check_line("growth of peak memory, worse of main process and workers", memory, at_most=1.5),
        ]

    def workers(self) -> list[Record]:
        two, one = self._two, run_job(self._corpus, PAPER, 1)
        if not relative_error(one.scores, two.scores) <= 1e-5:
            raise Failed("one and two workers give different scores")
        profile, seconds = Profile.read(self._scratch / "spans", two.finished.seconds), two.finished.seconds
        rate = float(python("-m", "benchmarks.scale.task_rate", cores=2).output)
        stages = ", ".join(f"{name} {s.work:.1f} s ({s.width})" for name, s in profile.stages.items())
        estimate = profile.seconds(LARGE_CLUSTER, rate)
        confinement = "CPU affinity holds the whole run, with its driver and scheduler, to one core a worker."
        return [
            job_line(f"{Shape.of_hours(self._hours).hours:.3g} h, one worker", one, confinement),
            check_line("speed-up of two workers", one.finished.seconds / seconds, at_least=1.85),
            {
                "measurement": "serial share",
                "value": f"{profile.serial_share:.1%}",
                "Notes": [
                    f"From the two-worker run: {profile.idle:.1f} s in which no worker had a task, "
                    "and stages of one task at a time. "
                    f"Work, and the most tasks open at once: {stages}."
                ],
            },
            {"measurement": "tasks a second, this job", "value": figure(profile.tasks / seconds)},
            {"measurement": "tasks a second, empty tasks", "value": figure(rate)},
            {
                "measurement": f"ESTIMATE for {LARGE_CLUSTER} workers",
                "value": f"{figure(estimate)} s, {figure(one.finished.seconds / estimate)} times one worker",
                "Notes": [
                    "Not measured. Idle time stays, each stage's work is divided by the workers that it has "
                    "tasks for, and the scheduler's rate is a floor. It takes storage to keep up and workers "
                    f"to start at once. For one worker it gives {figure(profile.seconds(1))} s."
                ],
            },
        ]
