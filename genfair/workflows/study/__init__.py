"""`genfair study`: arms over seeds and folds, then one comparison."""

from pathlib import Path

from filelock import FileLock

from genfair.files import write_json
from genfair.progress import log
from genfair.training.ranks import Ranks
from genfair.workflows.study.folder import StudyFolder
from genfair.workflows.study.plan import Plan
from genfair.workflows.study.running import Runner
from genfair.workflows.study.sample import Sample
from genfair.workflows.study.shards import read_shard, share_of
from genfair.workflows.study.summary import Summary


def study(file, out, *, cache=None, validation_only=False, shard=None, report_only=False):  # type: ignore
    """Train a study's arms over its seeds and folds, and compare them. Called again, it resumes."""
    plan, (index, count), out = Plan(Path(file).expanduser()), read_shard(shard), Path(out).expanduser()
    folder = StudyFolder(out, plan, Sample(plan, "validation" if validation_only else "test"))
    folder.check()
    folder.sample.check()
    ranks = Ranks()
    ranks.on_main(folder.create)
    runner = Runner(folder, Path(cache).expanduser() if cache else out / "cache", ranks)
    jobs = [job for job in share_of(plan.jobs, index, count) if runner.needs_model(job) and not report_only]
    for number, job in enumerate(jobs, 1):
        log.info("Run %d of %d: %s", number, len(jobs), job.name)
        runner.attempt(job)

    def report():  # type: ignore
        with FileLock(out / ".report.lock"):
            for job in plan.jobs:
                runner.refresh(job)
            summary = Summary(folder, [job for job in plan.jobs if not runner.needs_model(job)])
            write_json(folder.results / "study.json", summary.study())
            if primary := summary.primary():
                write_json(folder.results / "compare.json", primary)
            return primary

    return ranks.on_main(report)
