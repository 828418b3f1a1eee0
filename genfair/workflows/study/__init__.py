"""`genfair study`: arms over seeds and folds, then one comparison."""

from pathlib import Path

from filelock import FileLock

from genfair.report.study.result import Study
from genfair.training.ranks import Ranks
from genfair.workflows.study.dry_run import check_trainable
from genfair.workflows.study.folder import StudyFolder
from genfair.workflows.study.running import Runner
from genfair.workflows.study.shards import read_shard, share_of
from genfair.workflows.study.summary import Summary


def study(
    file: str | Path,
    out: str | Path,
    *,
    cache: str | Path | None = None,
    validation_only: bool = False,
    shard: str | None = None,
    report_only: bool = False,
) -> Study:
    """Train a study's arms over its seeds and folds, and compare them. Called again, it resumes.

    Args:
        file: the study's YAML file.
        out: the study's folder.
        cache: where the runs share their stages. By default, `cache` in `out`.
        validation_only: compare on the validation split, and predict no test row.
        shard: `"I/N"` runs only share I of N, from 0. By default, this task's share of a Slurm array.
        report_only: train nothing.

    Returns:
        The result of all runs that have finished, which is also saved in `out`, or in `validation` there.
        Input that cannot be used raises InputError. A run that fails does not: see `failed_runs`.
    """
    place = read_shard(shard)
    folder = StudyFolder.open(Path(file).expanduser(), Path(out).expanduser(), validation_only)
    ranks, plan = Ranks(), folder.plan
    runner = Runner(folder, Path(cache).expanduser() if cache else folder.path / "cache", ranks)
    # From one rank, since another shard may finish a job while the ranks are looking.
    names = ranks.on_main(lambda: {job.name for job in plan.jobs if runner.needs_model(job)})
    jobs = [] if report_only else [job for job in share_of(plan.jobs, *place) if job.name in names]
    check_trainable(plan, jobs)
    ranks.on_main(folder.create)
    runner.run(jobs)
    return ranks.on_main(lambda: _report(folder, runner))


def _report(folder: StudyFolder, runner: Runner) -> Study:
    # Shards take turns, so the last to write has seen every run.
    with FileLock(folder.path / ".report.lock"):
        finished = [job for job in folder.plan.jobs if not runner.needs_model(job)]
        for job in finished:
            runner.refresh(job)
        result = Study(Summary(folder, finished).study())
        result.save(folder.results)
        return result
