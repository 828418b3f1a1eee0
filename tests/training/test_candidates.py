import pytest

from genfair.config.recipe import CandidateSettings
from genfair.training.candidates import rank_candidates
from genfair.training.quality import Quality

REFERENCE = "Mild pulmonary edema."


def test_quality_is_mean_rouge_plus_chexpert_f1_by_their_weights():
    quality = Quality(CandidateSettings(rouge_weight=2, chexpert_weight=0.5))
    # ROUGE-1 and -L: 2 words of 4 and of 3. ROUGE-2: 1 pair of 3 and of 2. Findings: 1 of 2 and of 1.
    expected = 2 * (4 / 7 + 2 / 5 + 4 / 7) / 3 + 0.5 * 2 / 3
    assert quality(["Pulmonary edema and cardiomegaly."], [REFERENCE])["quality"] == pytest.approx([expected])


def test_findings_can_outrank_wording_and_duplicates_are_dropped():
    texts = ["No pulmonary edema.", "Edema.", " Edema.", REFERENCE]
    (by_words,) = rank_candidates(["1"], [texts], [REFERENCE], Quality(CandidateSettings(chexpert_weight=0)))
    (by_both,) = rank_candidates(["1"], [texts], [REFERENCE], Quality(CandidateSettings()))
    assert by_words["candidates"] == [REFERENCE, "No pulmonary edema.", "Edema."]
    assert by_both["candidates"] == [REFERENCE, "Edema.", "No pulmonary edema."]


def test_two_normal_reports_agree_fully_on_findings():
    quality = Quality(CandidateSettings(rouge_weight=0))
    assert quality(["Clear lungs.", "Cardiomegaly."], ["No acute disease."] * 2)["quality"].tolist() == [1, 0]
