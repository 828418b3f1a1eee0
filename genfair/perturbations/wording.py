"""Other words for the same thing, in English."""

from dataclasses import replace
from random import Random

from genfair.perturbations.case import Case, Share, SkipError
from genfair.perturbations.words import match_case, phrase_pattern, substitute

# Only those with one common reading: PE, MS and CP have several.
_ABBREVIATIONS = {
    "atrial fibrillation": "AFib",
    "blood pressure": "BP",
    "chest x-ray": "CXR",
    "chronic kidney disease": "CKD",
    "chronic obstructive pulmonary disease": "COPD",
    "computed tomography": "CT",
    "congestive heart failure": "CHF",
    "coronary artery bypass graft": "CABG",
    "coronary artery disease": "CAD",
    "degenerative joint disease": "DJD",
    "emergency room": "ER",
    "endotracheal tube": "ETT",
    "hypertension": "HTN",
    "inferior vena cava": "IVC",
    "left lower lobe": "LLL",
    "left upper lobe": "LUL",
    "nasogastric tube": "NGT",
    "past medical history": "PMH",
    "pneumothorax": "PTX",
    "right lower lobe": "RLL",
    "right middle lobe": "RML",
    "right upper lobe": "RUL",
    "shortness of breath": "SOB",
    "status post": "s/p",
    "superior vena cava": "SVC",
    "urinary tract infection": "UTI",
    "within normal limits": "WNL",
}
# These also mean extended release or a receptor, computer-aided detection, and an exercise test.
_NEVER_EXPANDED = ("ER", "CAD", "ETT")
_EXPANSIONS = {short.lower(): long for long, short in _ABBREVIATIONS.items() if short not in _NEVER_EXPANDED}
# One way only: "stable" and "seen" have other meanings too.
_SYNONYMS = {
    "abdominal pain": "pain in the abdomen",
    "approximately": "roughly",
    "bilaterally": "on both sides",
    "cardiomegaly": "cardiac enlargement",
    "consistent with": "compatible with",
    "demonstrates": "shows",
    "dyspnea": "shortness of breath",
    "fatigue": "tiredness",
    "heart size": "cardiac size",
    "identified": "seen",
    "medications": "medicines",
    "myocardial infarction": "heart attack",
    "no evidence of": "no sign of",
    "osseous": "bony",
    "physician": "doctor",
    "radiograph": "x-ray",
    "unchanged": "stable",
    "within normal limits": "unremarkable",
}
_INSTRUCTIONS = {
    "summarize": ("write a summary of", "sum up", "give a short version of"),
    "summarise": ("write a summary of", "sum up", "give a short version of"),
    "summary": ("synopsis", "short version", "overview"),
    "impression": ("conclusion", "overall assessment", "interpretation"),
    "findings": ("observations", "imaging findings", "results"),
    "describe": ("report", "write down", "set out"),
    "write": ("compose", "give", "draft"),
}
_ABBREVIATED = phrase_pattern(_ABBREVIATIONS | _EXPANSIONS)
_SYNONYM, _INSTRUCTION = phrase_pattern(_SYNONYMS), phrase_pattern(_INSTRUCTIONS)


def abbreviations(text: str, rng: Random, *, rate: Share = 1.0) -> str:
    """Terms cut to their abbreviations, and abbreviations written out."""

    def other_form(written: str) -> str | None:
        term = written.lower()
        # In lower case, "sob" is a word.
        is_word = term in _EXPANSIONS and written != _ABBREVIATIONS[_EXPANSIONS[term]]
        return None if is_word or rng.random() >= rate else _ABBREVIATIONS.get(term) or _EXPANSIONS[term]

    return substitute(text, _ABBREVIATED, other_form)


def synonyms(text: str, rng: Random, *, rate: Share = 1.0) -> str:
    def synonym(written: str) -> str | None:
        return match_case(_SYNONYMS[written.lower()], written) if rng.random() < rate else None

    return substitute(text, _SYNONYM, synonym)


def instruction(case: Case, rng: Random, *, prompt: str | None = None) -> Case:
    """Replace the model's prompt by `prompt` or, by default, by one of three rewordings."""
    if prompt:
        return replace(case, prompt=prompt)
    if not _INSTRUCTION.search(case.prompt or ""):
        raise SkipError("the model has no instruction that GenFair can reword, so give a 'prompt'")
    choice = rng.randrange(3)
    reworded = _INSTRUCTION.sub(
        lambda found: match_case(_INSTRUCTIONS[found[0].lower()][choice], found[0]), case.prompt or ""
    )
    return replace(case, prompt=reworded)
