"""A job's predictions to its scores and its record, when it ends and whenever the study's `audit` changes."""

from genfair.data.tables import write_table
from genfair.files import file_hash
from genfair.progress import log
from genfair.studies.folder import Record, StudyFolder
from genfair.studies.plan import Job
from genfair.studies.scores import RowScores, as_frame, read_scores, score_predictions
from genfair.studies.stage_records import selection


class JobScorer:
    def __init__(self, folder: StudyFolder) -> None:
        self._folder, self._groups = folder, folder.sample.groups_hash()

    def refresh(self, job: Job) -> None:
        """Bring a finished job's scores up to the study's `audit` settings."""
        if record := self._folder.finished(job):
            if missing := self._folder.missing_metrics(record):
                log.info("Scoring %s on %s", job.name, ", ".join(missing))
            if missing or record["groups"] != self._groups:
                self.score(job, record)

    def score(self, job: Job, record: Record) -> None:
        folder, sample, audit = self._folder, self._folder.sample, self._folder.plan.audit
        file, path = folder.scores_file(job), folder.predictions(record)
        examples = folder.examples.held_out.take(sample.rows(job.fold))
        scores = (
            read_scores(file, examples, list(record["metrics"])) if record["metrics"] else RowScores({}, [])
        )
        doubts: list[str] = []
        if missing := folder.missing_metrics(record):
            settings = audit.model_copy(update={"metric": missing})
            new, doubts = score_predictions(path, examples, settings, record["origin"])
            scores |= new
        folder.question.freeze()
        write_table(as_frame(scores, sample, job.fold), file)
        training = folder.examples.splits[job.fold]["train"]
        update = {
            "scores_sha256": file_hash(file),
            "metrics": record["metrics"] | sample.instruments(audit.all_metrics),
            "groups": self._groups,
            "selection": selection(path.parent, training, audit.by) or record["selection"],
            "warnings": list(dict.fromkeys([*record["warnings"], *doubts])),
        }
        folder.write_record(job, record | update)
