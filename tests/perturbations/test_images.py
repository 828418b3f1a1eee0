import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import ndimage, stats

from genfair.config.perturbation import PerturbationSettings
from genfair.data.tables import read_table
from genfair.perturbations import PERTURBATIONS, Case, CasePool, Perturbation, SkipError

LEVELS = (80 + 100 * ndimage.zoom(np.random.default_rng(0).random((30, 25)), 4, order=1)).astype(np.uint8)
ALONE = [name for name, kind in PERTURBATIONS.items() if kind.changes == "images" and not kind.whole_case]
CASE = Case(0, "case", "", "", pool=None)


def edited(name, levels=LEVELS, case=CASE, **options):
    (edit,) = Perturbation.of(PerturbationSettings(name=name, **options), "test")(case, 0)[1].edits
    return np.asarray(edit(Image.fromarray(levels))).astype(float)


@pytest.mark.parametrize("name", ALONE)
@pytest.mark.parametrize("levels", [LEVELS, np.dstack([LEVELS] * 3)], ids=["grey", "colour"])
def test_an_edit_is_seeded_and_leaves_the_picture_recognisable(name, levels):
    after = edited(name, levels)
    assert after.shape == levels.shape
    assert np.array_equal(after, edited(name, levels))
    assert 0 < np.abs(after - levels).mean() < 30
    assert np.corrcoef(after[20:-20].ravel(), levels[20:-20].ravel())[0, 1] > 0.85


def test_strengths_mean_what_they_say():
    assert (edited("noise", deviation=0.04) - LEVELS).std() == pytest.approx(0.04 * 255, rel=0.03)
    assert abs(np.log2(edited("contrast", factor=2).std() / LEVELS.std())) == pytest.approx(1, abs=0.02)
    powers = np.log(edited("gamma", factor=2) / 255) / np.log(LEVELS / 255)
    assert np.abs(np.log2(powers)) == pytest.approx(1, abs=0.03)
    blurred = ndimage.gaussian_filter(LEVELS.astype(float), 0.025 * 120, mode="nearest")
    assert np.abs(edited("blur", radius=0.025) - blurred).mean() < 1


def test_a_marker_stays_in_its_corner():
    rows, columns = np.nonzero(edited("marker", corner="bottom_right") != LEVELS)
    assert rows.min() > 100
    assert columns.min() > 60


def test_a_histogram_comes_from_another_sites_cases_of_the_same_kind(tmp_path):
    pictures = [LEVELS, LEVELS // 2, LEVELS + 70, LEVELS, LEVELS]
    for place, levels in enumerate(pictures):
        Image.fromarray(levels).save(tmp_path / f"{place}.png")
    frame = pd.DataFrame({"id": range(5), "reference": "text", "site": ["A", "B", "B", "A", None]}).assign(
        view=["PA", "PA", "AP", "lateral", "PA"], images=[[str(tmp_path / f"{n}.png")] for n in range(5)]
    )
    cases = CasePool(read_table(frame), frozenset({"images"})).cases
    matched = edited("site_histogram", case=cases[0], match="view")
    assert stats.wasserstein_distance(matched.ravel(), pictures[1].ravel()) < 0.5
    for case, reason in ((cases[3], "no other site has a case like it"), (cases[4], "site is unknown")):
        with pytest.raises(SkipError, match=reason):
            edited("site_histogram", case=case, match="view")
