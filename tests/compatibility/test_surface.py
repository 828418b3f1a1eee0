"""Today's commands, keys and names include all that a release had, with the same meaning."""

import pytest

import genfair
from genfair.config.loading import load_recipe
from genfair.finetuning.train import essential_settings
from tests.compatibility import surface
from tests.compatibility.stored import assert_holds, differences


def parameter_changes(name, stored, today):
    """A parameter may become optional, or come to repeat. Nothing else about it may change."""
    widened = {"required": stored["required"] and today["required"]}
    if today.get("repeats"):
        widened["repeats"] = True
    yield from differences(stored | widened, today, where=name)


def named_parameter_changes(owner, stored, today):
    for name, parameter in stored.items():
        if name in today:
            yield from parameter_changes(f"{owner} {name}", parameter, today[name])
        else:
            yield f"{owner} {name} is gone"
    for name in today.keys() - stored.keys():
        if today[name]["required"]:
            yield f"{owner} {name} is new, and required"


def function_changes(name, stored, today):
    if today["positional"][: len(stored["positional"])] != stored["positional"]:
        yield f"{name} took {stored['positional']} by position, and takes {today['positional']}"
    yield from named_parameter_changes(name, stored["keywords"], today["keywords"])


def test_commands_keep_their_arguments_and_flags(release):
    today, changes = surface.describe_commands(), []
    assert today.keys() >= release.surface["commands"].keys()
    for name, stored in release.surface["commands"].items():
        changes += named_parameter_changes(name, stored["flags"], today[name]["flags"])
        arguments = [dict(enumerate(one["arguments"], 1)) for one in (stored, today[name])]
        changes += named_parameter_changes(f"{name}, argument", *arguments)
    assert changes == []


def test_functions_keep_their_parameters(release):
    changes = []
    assert set(genfair.__all__) >= {*release.surface["functions"], *release.surface["exceptions"]}
    for name, stored in release.surface["functions"].items():
        changes += function_changes(name, stored, surface.describe_function(getattr(genfair, name)))
    assert changes == []


def test_exceptions_are_caught_as_they_were(release):
    for name, bases in release.surface["exceptions"].items():
        assert {base.__name__ for base in getattr(genfair, name).__mro__} >= set(bases)


def test_losses_keep_their_values(release):
    assert_holds(release.surface["losses"], surface.loss_values(), tolerance=1e-6)


@pytest.mark.parametrize("kind", ["audit", "compare", "stress", "study"])
def test_results_keep_their_members_and_columns(release, results, kind):
    stored, today = release.surface["results"][kind], surface.describe_result(results[kind])
    assert set(today["attributes"]) >= set(stored["attributes"])
    assert [column for column in today["columns"] if column in stored["columns"]] == stored["columns"]
    assert today["methods"].keys() >= stored["methods"].keys()
    for name, method in stored["methods"].items():
        assert list(function_changes(name, method, today["methods"][name])) == []


def test_keys_keep_their_defaults(release):
    for case in release.surface["settings"]:
        assert_holds(case["understood"], surface.read_settings(case["kind"], case["given"]))
        # With every key written out, as in a run's recipe.yaml.
        assert_holds(case["understood"], surface.read_settings(case["kind"], case["understood"]))


def test_built_in_recipes_keep_their_meaning(release):
    for name, stored in release.surface["recipes"].items():
        today = surface.read_settings("recipe", name)
        # The sizes of passes only suit the hardware, but for `objective.scope: micro_batch`.
        today["training"]["micro_batch_size"] = load_recipe(name).training.selection_size
        today["generation"]["batch_size"] = stored["generation"]["batch_size"]
        assert_holds(stored, today)


@pytest.mark.parametrize("scope", ["batch", "micro_batch"])
def test_a_run_of_a_built_in_recipe_is_still_the_same_run(release, scope):
    for name, stored in release.surface["recipes"].items():
        then, today = (load_recipe(recipe, {"objective.scope": scope}) for recipe in (stored, name))
        assert essential_settings(then) == essential_settings(today)


def test_keys_keep_their_choices(release):
    # Some choices need company: a baseline needs its groups, and a direction needs a measure of flips.
    bases = {
        "recipe": surface.RECIPE | {"objective": {"by": "sex"}},
        "priority": surface.PRIORITY | {"measure": "finding_flips_per_case"},
    }
    for kind, keys in release.surface["choices"].items():
        for key, choices in keys.items():
            for choice in choices:
                understood = surface.read_settings(kind, with_value(bases[kind], key, choice))
                for part in key.split("."):
                    understood = understood[part]
                assert understood in (choice, [choice]), key


def with_value(values, key, value):
    section, _, rest = key.partition(".")
    return values | {section: with_value(values.get(section, {}), rest, value) if rest else value}
