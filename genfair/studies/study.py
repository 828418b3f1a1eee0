"""`genfair study`: arms over seeds and folds, then one comparison."""

from pathlib import Path

from filelock import FileLock

from genfair.distributed.ranks import Ranks
from genfair.studies.dry_run import announce_time, check_jobs
from genfair.studies.folder import StudyFolder
from genfair.studies.plan import StudyPlan
from genfair.studies.result import Study
from genfair.studies.running import JobRunner
from genfair.studies.scoring import refresh_scores
from genfair.studies.shards import read_shard, share_of
from genfair.studies.summary import summarise


def study(
    file: str | Path,
    out: str | Path,
    *,
    cache: str | Path | None = None,
    validation_only: bool = False,
    shard: str | None = None,
    report_only: bool = False,
    estimate: bool = False,
) -> Study:
    """Train a study's arms over its seeds and folds, and compare them. Called again, it resumes.

    Args:
        file: the study's YAML file.
        out: the study's folder.
        cache: where the runs share their stages. By default, `cache` in `out`.
        validation_only: compare on the validation split, and predict no test row.
        shard: `"I/N"` runs only share I of N, from 0. By default, this task's share of a Slurm array.
        report_only: train nothing. It needs no model, and no examples unless `audit` has changed.
        estimate: before a new study on one device, time a few steps of each arm and log how long all take.

    Returns:
        The result of all runs that have finished, which is also saved in `out`, or in `validation` there.
        Input that cannot be used raises InputError. A run that fails does not: see `failed_runs`.
    """
    place, plan = read_shard(shard), StudyPlan(Path(file).expanduser())
    split = "validation" if validation_only else "test"
    folder = StudyFolder(Path(out).expanduser(), plan, split, report_only=report_only)
    ranks = Ranks()
    if not report_only:
        # From one rank, since another shard may finish a job while the ranks are looking.
        names = ranks.on_main(lambda: {job.name for job in plan.jobs if folder.needs_model(job)})
        if jobs := [job for job in share_of(plan.jobs, *place) if job.name in names]:
            ranks.announce()
            check_jobs(folder, jobs)
            if estimate and ranks.count == 1 and not folder.runs.exists():
                announce_time(folder, jobs)
            ranks.on_main(folder.create)
            JobRunner(folder, Path(cache).expanduser() if cache else folder.path / "cache", ranks).run(jobs)
    return ranks.on_main(lambda: _report(folder))


def _report(folder: StudyFolder) -> Study:
    folder.create()
    # Shards take turns, so the last to write has seen every run.
    with FileLock(folder.path / ".report.lock"):
        finished = [job for job in folder.plan.jobs if not folder.needs_model(job)]
        if folder.has_examples:
            refresh_scores(folder, finished)
            folder.sample.save(folder.sample_file, folder.plan)
        result = Study(summarise(folder, finished))
        result.save(folder.results)
        return result
