"""MIMIC-CXR, MIMIC-CXR-JPG and MIMIC-IV, as three downloads."""

import textwrap
from dataclasses import dataclass
from random import Random

from testbed.downloads.parts import csv_file, made, report_texts, write_image

METADATA = (
    "dicom_id,subject_id,study_id,PerformedProcedureStepDescription,ViewPosition,Rows,Columns,StudyDate,"
    "StudyTime,ProcedureCodeSequence_CodeMeaning,ViewCodeSequence_CodeMeaning"
)
ADMISSIONS = "subject_id,hadm_id,admittime,dischtime,admission_type,insurance,language,marital_status,race"
RACES = ["WHITE", "WHITE - RUSSIAN", "BLACK/AFRICAN AMERICAN", "BLACK/CAPE VERDEAN"] * 3
RACES += ["ASIAN - CHINESE", "HISPANIC/LATINO - PUERTO RICAN", "OTHER", "UNKNOWN", "UNABLE TO OBTAIN"]
VIEWS = [["AP"], ["AP"], ["PA"], ["LATERAL", "PA"], ["PA", "LL"], ["", "AP", "PA"], ["LATERAL", "AP"]]
SPLITS = ["train", "test", "train", "validate", "train", "test", "train", "train", "test", "train"]

_BANNER = " " * 33 + "FINAL REPORT\n"
_TOP = [
    "EXAMINATION:  CHEST (PA AND LAT)",
    "INDICATION:  ___ year old with a made-up complaint  // anything new?",
    "TECHNIQUE:  Two made-up views",
    "COMPARISON:  ___.",
]
_RULE = " " + "_" * 78 + "\n"
_WET_READ = " WET READ: ___ ___ ___ 3:15 AM\n  A first, made-up look.\n" + _RULE
_ADDENDUM = (
    " " * 32 + "FINAL ADDENDUM\n ADDENDUM:  Made up later.\n \n IMPRESSION:  A second thought.\n" + _RULE
)
# What comes before the banner, the paragraphs under it, and the sections that it has.
FORMS = [
    *[("", [*_TOP, "FINDINGS: ", "{0}", "IMPRESSION: ", "{1}"], "both")] * 6,
    *[("", ["HISTORY:  Made up.", "FINDINGS:  {0}", "IMPRESSION:  {1}"], "both")] * 5,
    (_WET_READ, [*_TOP, "FINDINGS:  {0}", "IMPRESSION:  {1}", "NOTIFICATION:  Told ___ at 3:20."], "both"),
    (_ADDENDUM, [*_TOP, "FINDINGS:  {0}", "IMPRESSION:  {1}", "RECOMMENDATION(S):  Look again."], "both"),
    ("", ["HISTORY:  Made up.", "PA AND LATERAL VIEWS OF THE CHEST:  {0}", "CONCLUSION:  {1}"], "both"),
    ("", [*_TOP, "FINDINGS:  {0}"], "findings"),
    ("", [*_TOP, "FINDINGS AND IMPRESSION:  {1}"], "impression"),
    ("", ["PORTABLE CHEST, ___", "COMPARISON:  ___.", "{0}"], "neither"),
]


@dataclass
class Study:
    id: int
    subject: int
    split: str
    report: str
    findings: str = ""
    impression: str = ""
    views: tuple = ("PA",)
    year: int = 2150

    @property
    def stem(self):
        return f"files/p{str(self.subject)[:2]}/p{self.subject}/s{self.id}"

    def dicom(self, view):
        """In descending order, so that sorting by name is not enough."""
        return f"{9 - view}{self.id:07x}-0a1b2c3d-4e5f6071-8293a4b5-c6d7e8f9"


@dataclass
class Patient:
    subject: int
    gender: str = "F"
    anchor_age: int = 60
    anchor_year: int = 2150
    stays: tuple = ()  # each a year and a race


def wrapped(paragraphs, before=""):
    """A report as the hospital's system prints it."""
    lines = (textwrap.fill(text, 79, initial_indent=" ", subsequent_indent=" ") for text in paragraphs)
    return before + _BANNER + "\n \n".join(lines) + "\n"


def made_up_cohort(patients, studies_each=2, sentences=4):
    """Studies, and those of their patients that MIMIC-IV knows."""
    random = Random(0)
    studies, known = [], []
    for number in range(patients):
        subject = 10_000_032 + number * (9_000_000 // patients)
        if number % 17 != 16:
            stays = [(2150 + stay, random.choice(RACES)) for stay in range(random.choice([0, 1, 1, 2, 3, 5]))]
            known.append(Patient(subject, random.choice("FM"), random.randint(25, 91), 2150, tuple(stays)))
        for _ in range(random.randint(1, round(2 * studies_each - 1))):
            texts = report_texts(random, sentences)
            before, paragraphs, has = random.choice(FORMS)
            studies.append(
                Study(
                    50_000_000 + len(studies) * 37,
                    subject,
                    SPLITS[number % len(SPLITS)],
                    wrapped([paragraph.format(*texts) for paragraph in paragraphs], before),
                    texts[0] if has in ("both", "findings") else "",
                    texts[1] if has in ("both", "impression") else "",
                    ("LL",) if random.random() < 0.04 else tuple(random.choice(VIEWS)),
                    2150 + random.randrange(4),
                )
            )
    return studies, known


def write_mimic(folder, patients=100, image_size=32):
    """The folders of the reports, of MIMIC-IV, and of the images. 30% of patients are in the test split."""
    return write_cohort(folder, *made_up_cohort(patients), image_size=image_size)


def write_cohort(folder, studies, patients, image_size=32):
    reports, hospital, images = folder / "mimic-cxr", folder / "mimiciv", folder / "mimic-cxr-jpg"
    random = Random(0)
    with (
        csv_file(images / "mimic-cxr-2.0.0-split.csv.gz", "dicom_id,study_id,subject_id,split") as split,
        csv_file(images / "mimic-cxr-2.0.0-metadata.csv.gz", METADATA) as metadata,
    ):
        for study in studies:
            made(reports / f"{study.stem}.txt").write_text(study.report)
            for number, view in enumerate(study.views):
                ids = {"dicom_id": study.dicom(number), "study_id": study.id, "subject_id": study.subject}
                split(**ids, split=study.split)
                position, _, code = view.partition("/")
                metadata(
                    **ids,
                    PerformedProcedureStepDescription="CHEST (PA AND LAT), PORT",
                    ViewPosition=position,
                    ViewCodeSequence_CodeMeaning=code,
                    StudyDate=f"{study.year}0506",
                    StudyTime="213014.53100000002",
                )
                write_image(images / study.stem / f"{ids['dicom_id']}.jpg", random, image_size)
    write_mimic_iv(hospital / "3.1/hosp", patients)
    return [reports, hospital, images]


def write_mimic_iv(folder, patients, race_column="race"):
    header = "subject_id,gender,anchor_age,anchor_year,anchor_year_group,dod"
    with (
        csv_file(folder / "patients.csv.gz", header) as patient,
        csv_file(folder / "admissions.csv.gz", ADMISSIONS.replace("race", race_column)) as admission,
    ):
        for one in patients:
            ages = {"anchor_age": one.anchor_age, "anchor_year": one.anchor_year}
            patient(subject_id=one.subject, gender=one.gender, **ages, anchor_year_group="2011 - 2013")
            for year, race in one.stays:
                time = f"{year}-05-06 22:23:00"
                admission(subject_id=one.subject, hadm_id=year, admittime=time, **{race_column: race})
