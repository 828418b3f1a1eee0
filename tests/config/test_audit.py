import re
from pathlib import Path

import pytest

from genfair.config.audit import DEFAULT_METRICS, AuditSettings
from genfair.config.options import AuditOptions
from genfair.errors import InputError

ALL_FLAGS = {name: hint.__metadata__[0] for name, hint in AuditOptions.__annotations__.items()}


def parse(**values):
    return AuditSettings.parse(values, "here")


def test_flags_keywords_settings_and_manual_have_the_same_keys():
    manual = (Path(__file__).parents[2] / "docs" / "audit.md").read_text(encoding="utf-8")
    assert set(ALL_FLAGS) == set(AuditSettings.model_fields)
    assert [name for name in ALL_FLAGS if f"`--{name.replace('_', '-')}" not in manual] == []


def test_help_states_the_real_defaults():
    stated = {
        name: found[1]
        for name, flag in ALL_FLAGS.items()
        if (found := re.search(r"Default: (\S+)\.$", flag.help))
    }
    assert len(stated) == 7
    assert stated == {name: str(getattr(AuditSettings(), name)) for name in stated}


def test_one_name_stands_for_a_list_and_repeats_count_once():
    settings = parse(by="age:40,65", fail_on="gap", metric=("rougeL", "rougeL"), floor="rougeL=0.3")
    assert (settings.by, settings.fail_on, settings.metric) == (["age:40,65"], ["gap"], ["rougeL"])
    assert settings.floor == {"rougeL": 0.3}
    assert parse(**settings.model_dump()) == settings


def test_a_score_column_turns_off_text_metrics_that_are_not_named():
    assert parse().all_metrics == list(DEFAULT_METRICS)
    assert parse(score="green").all_metrics == ["green"]
    assert parse(score="green", metric="rouge2").all_metrics == ["rouge2", "green"]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"metric": ["a.py:recall", "b.py:recall"]}, "both be called 'recall'"),
        ({"metric": 3}, "'metric' must"),
        ({"margin": "cider=wide"}, "GAP or METRIC=GAP"),
        ({"margin": ["0.1", "cider=-1"]}, "'margin' must be greater than 0"),
        ({"margin": "nan"}, "'margin' must be a finite number"),
        ({"margins": 0.1}, "Did you mean 'margin'"),
        ({"floor": "0.3"}, "METRIC=VALUE"),
        ({"floor": "rougeL=high"}, "METRIC=VALUE"),
        ({"floor": "rougeL=nan"}, "finite"),
        ({"floor": {"bertscore": 0.8}}, "not measured"),
        ({"fail_on": "gaps"}, "'gap' or 'not-equivalent'"),
        ({"alpha": 5}, "'alpha'"),
        ({"margin": 0}, "'margin'"),
        ({"alpha": 0.001}, "'resamples' is too few"),
        ({"labeler_weights": "chexbert.pth"}, "for CheXbert"),
        ({"metric": "rougeL", "score": "rougeL"}, "both"),
    ],
)
def test_bad_settings_name_their_cause(values, message):
    with pytest.raises(InputError, match=message):
        parse(**values)
