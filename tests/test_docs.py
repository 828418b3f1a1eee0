import json
import re
import shlex
from pathlib import Path

import pytest
import typer
import yaml
from typer.testing import CliRunner

import genfair
from genfair.cli import app
from genfair.config.loading import built_in_recipes, load_recipe, parse_overrides
from genfair.config.model import LoraSettings, ScratchSettings
from genfair.config.r2gen import R2GenSettings
from genfair.config.vision import VisionSettings

ROOT = Path(__file__).resolve().parents[1]
PAGES = [
    *sorted(ROOT.glob("docs/*.md")),
    *(ROOT / name for name in ("README.md", "CONTRIBUTING.md", "recipes/README.md", "launch/README.md")),
]


def blocks(page, language):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    return [text for kind, text in found if kind in language]


def links(page):
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text())
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


def anchors(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)
    headings = re.findall(r"^#+ (.+)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    # The site has no page for a folder.
    assert [target for target, _ in links(page) if not target.is_file()] == []
    assert [
        (target, anchor) for target, anchor in links(page) if anchor and anchor not in anchors(target)
    ] == []


def test_every_page_is_listed_in_the_readme_and_the_site():
    in_site = re.findall(r"^ +- (?:\w+: )?(\S+\.md)$", (ROOT / "mkdocs.yml").read_text(), re.MULTILINE)
    assert {ROOT / name for name in in_site} == set(PAGES)
    assert set(PAGES) <= {target for target, _ in links(ROOT / "README.md")}


def test_the_api_reference_has_every_public_name():
    listed = re.findall(r"^::: genfair\.(\w+)$", (ROOT / "docs/api.md").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(genfair.__all__)


def test_the_audit_of_three_rows_prints_what_the_readme_shows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("predictions.csv").write_text(*blocks(ROOT / "README.md", ("csv",)))
    (session,) = blocks(ROOT / "README.md", ("console",))
    command, shown = session.split("\n", 1)
    result = CliRunner().invoke(app, shlex.split(command.removeprefix("$ genfair ")))
    assert result.exit_code == 0
    printed = " ".join(result.output.split())
    for passage in shown.split("...\n"):
        assert " ".join(passage.split()) in printed


def documented_commands(pages=PAGES):
    for page in pages:
        for block in blocks(page, ("", "sh", "bash", "console")):
            yield from re.findall(
                r"(?:^|^\$ |bin/|-m )genfair ([a-z]+ .+)", block.replace("\\\n", " "), re.MULTILINE
            )


@pytest.mark.parametrize("line", sorted(set(documented_commands())))
def test_documented_commands_parse(line):
    name, *arguments = shlex.split(line, comments=True)
    given = typer.main.get_command(app).commands[name].make_context(name, arguments).params
    assert "out" not in given or given["out"] or given["dry_run"]
    if name in ("train", "download"):
        recipe = given["recipe"] if "/" in given["recipe"] else "openi/t5-small"
        load_recipe(recipe, parse_overrides(given["overrides"] or []))


def test_the_tutorials_can_be_followed_in_one_folder():
    """A run or an evaluation refuses a folder that another one made."""
    readme = (ROOT / "README.md").read_text()
    listed = re.findall(r"\((docs/\S+\.md)\)", readme[readme.index("| To audit") : readme.index("| Results")])
    commands = {line for line in documented_commands([ROOT / name for name in listed]) if "--out" in line}
    folders = [
        line.split("--out ")[1].split()[0] for line in commands if line.startswith(("train", "evaluate"))
    ]
    assert len(folders) == len(set(folders)) > 10


@pytest.mark.parametrize("name", ["your-own-data.md", "your-own-metric.md"])
def test_a_tutorials_models_differ_and_share_their_warm_up(name):
    page = ROOT / "docs" / name
    values = yaml.safe_load(*blocks(page, ("yaml",)))
    commands = [shlex.split(line) for line in documented_commands([page]) if "--cache" in line]
    recipes = [load_recipe(values, parse_overrides([w for w in words if "=" in w])) for words in commands]
    assert len({recipe.model_dump_json() for recipe in recipes}) == len(recipes) > 1
    warm_ups = [recipe.warmup_alone.training.in_effect for recipe in recipes]
    assert warm_ups == warm_ups[:1] * len(recipes)


def test_the_recipe_page_has_every_key_with_its_default():
    page = ROOT / "docs/recipes.md"
    defaults = dict(load_recipe({"model": {"name": "m"}, "data": {"path": "p"}})) | {
        "model.lora": LoraSettings()
    }
    defaults |= {"model.r2gen": R2GenSettings(), "model.vision": VisionSettings()}
    defaults |= {"model.scratch": ScratchSettings()}
    sections = dict(
        re.findall(r"^## `([\w.]+)`\n(.*?)(?=^## |\Z)", page.read_text(), re.DOTALL | re.MULTILINE)
    )
    assert sections.keys() == defaults.keys()
    for section in sections.keys() - {"audit", "format"}:
        rows = dict(re.findall(r"^\| `(\w+)` \| (?:`(.*?)` )?\|", sections[section], re.MULTILINE))
        assert rows.keys() == dict(defaults[section]).keys()
        for key, shown in rows.items():
            assert shown in ("", json.dumps(getattr(defaults[section], key), default=dict).strip('"')), (
                f"{section}.{key}"
            )
    assert load_recipe(yaml.safe_load(*blocks(page, ("yaml",)))).generation.beams == 2


def test_every_built_in_recipe_is_listed():
    listed = re.findall(r"^\| `(\S+/\S+)`", (ROOT / "recipes/README.md").read_text(), re.MULTILINE)
    assert set(listed) == {name.removesuffix("-ce") for name in built_in_recipes()} != set()


def test_the_loss_example_runs():
    names = {}
    exec(*blocks(ROOT / "docs/method.md", ("python",)), names)
    assert names["loss"].item() == pytest.approx(1 + 0.25 * 0.25)
