import numpy as np
import pytest

import genfair
from tests.views.made_up import reports

AWKWARD = [
    "<script>document.title='run'</script>",
    "$5 & 10% of a_b {c} #1 ^~\\",
    "[red]*bold*[/red] `x` \x1b[2J",
    "Native Hawaiian or Other Pacific Islander, including those of several races who named this first",
    "Pneumonoultramicroscopicsilicovolcanoconiosis" * 2,
    "Москва",
    "東京",
    "القاهرة",
]


def awkward_frame(seed):
    frame = reports(200, seed=seed)
    site = np.array(AWKWARD)[frame.index // 8 % 8]
    return frame.assign(
        site=site, **{"<i>rating</i>": np.where(site == "東京", np.nan, frame.index % (5 + seed))}
    )


OPTIONS = {
    "by": ["site", "sex+age:65"],
    "metric": ["rouge1", "rouge2", "rougeL", "chexpert_precision", "chexpert_recall", "chexpert_f1"],
    "score": "<i>rating</i>",
    "adjust": "findings",
    "resamples": 400,
}


@pytest.fixture(scope="session", params=["audit", "compare"])
def awkward(request):
    """Eight groups with long, marked-up and non-Latin names, one of which has no rating."""
    if request.param == "audit":
        return genfair.audit(awkward_frame(0), floor="rougeL=0.99", **OPTIONS)
    return genfair.compare([awkward_frame(0), awkward_frame(1)], awkward_frame(2)[4:], common=True, **OPTIONS)
