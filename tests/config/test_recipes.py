import pytest

from genfair import InputError
from genfair.config.loading import built_in_recipes, dump_recipe, load_recipe, parse_overrides

SMALLEST = "model: {name: t5}\ndata: {path: examples.jsonl}\n"


def saved(tmp_path, text, encoding="utf-8"):
    (tmp_path / "recipe.yaml").write_bytes(text.encode(encoding))
    return tmp_path / "recipe.yaml"


@pytest.mark.parametrize("name", built_in_recipes())
def test_each_built_in_recipe_loads_and_survives_being_saved(name, tmp_path):
    recipe = load_recipe(name)
    assert load_recipe(saved(tmp_path, dump_recipe(recipe))) == recipe


def test_overrides_take_the_type_of_their_key(tmp_path):
    arguments = [
        "training.learning_rate=3e-4",
        "training.max_grad_norm=null",
        "model.prompt=summarize: {source} # a=b",
        "model.revision=0123",
        "audit.by=age:40,65",
        "audit.metric=[rougeL, chexpert_f1]",
        "audit.shareable=true",
        "data={max_source_tokens: 64}",
        "data.limit.train=800",
    ]
    recipe = load_recipe(saved(tmp_path, SMALLEST), parse_overrides(arguments))
    assert (recipe.training.learning_rate, recipe.training.max_grad_norm) == (3e-4, None)
    assert (recipe.model.prompt, recipe.model.revision) == ("summarize: {source} # a=b", "0123")
    assert (recipe.audit.by, recipe.audit.metric) == (["age:40,65"], ["rougeL", "chexpert_f1"])
    assert recipe.audit.shareable is True
    assert (recipe.data.path, recipe.data.max_source_tokens, recipe.data.limit.train) == (
        "examples.jsonl",
        64,
        800,
    )


def test_a_prompt_that_opens_with_its_slot_is_text():
    assert parse_overrides(["model.prompt={source} impression:"]) == {"model.prompt": "{source} impression:"}
    assert parse_overrides([r"model.prompt={source}\nImpression:"]) == {
        "model.prompt": "{source}\nImpression:"
    }


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_recipe_as_windows_saves_it(tmp_path, encoding):
    expected = load_recipe(saved(tmp_path, SMALLEST))
    assert load_recipe(saved(tmp_path, SMALLEST.replace("\n", "\r\n"), encoding)) == expected


def test_a_section_with_all_its_keys_commented_out_takes_the_defaults(tmp_path):
    expected = load_recipe(saved(tmp_path, SMALLEST))
    assert load_recipe(saved(tmp_path, SMALLEST + "training:\n  # epochs: 3\n")) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SMALLEST + "trainig: {epochs: 1}", "unknown key 'trainig'. Did you mean 'training'"),
        (SMALLEST + "training: {gamma: 1}", "unknown key 'training.gamma'. Did you mean 'objective.gamma'"),
        ("model: {nme: t5}\ndata: {path: x}", "unknown key 'model.nme'. Did you mean 'name'"),
        ("model: {name: t5}", "'data' is missing"),
        ("model: t5\ndata: {path: x}", "'model' must be a section"),
        (SMALLEST + "objective: {method: dro}", "'objective.method' must be 'selective', 'ce', 'reweight'"),
        (SMALLEST + "training: {epochs: 1.5}", "'training.epochs' must be a valid integer"),
        (SMALLEST + "training: {epochs: yes}", "'training.epochs' must be a number"),
        (SMALLEST + "training: {learning_rate: .nan}", "'training.learning_rate' must be a finite number"),
        (SMALLEST + "candidates: {rouge_weight: 0, chexpert_weight: 0}", "needs a metric with a weight"),
        (SMALLEST + "generation: {min_tokens: 200}", "generation.min_tokens is 200"),
        (SMALLEST + "model: {name: bart}", "line 3: not valid YAML: 'model' is set twice"),
        (SMALLEST + "training:\n\tepochs: 1", "line 4: not valid YAML"),
        (SMALLEST + "audit: {by: [age:40,65]}", "'audit.by' must be text. Quote"),
        (SMALLEST + "audit: {reference: impression}", "Set data.columns.reference"),
        ("model: {name: t5, revision: 2024-13-45}", "looks like a date"),
        (SMALLEST + "format: 2", "'format' must be 1"),
        ("", "holds no recipe"),
    ],
)
def test_a_wrong_recipe_names_its_file_and_its_fault(tmp_path, text, message):
    with pytest.raises(InputError, match=f"recipe.yaml.*{message}"):
        load_recipe(saved(tmp_path, text))


def test_a_misspelt_built_in_name_names_the_nearest():
    with pytest.raises(InputError, match="Did you mean 'openi/t5-small'"):
        load_recipe("openi/t5_small")


@pytest.mark.parametrize("key", ["training.micro_batch_size", "generation.batch_size"])
@pytest.mark.parametrize("value", [0, "Auto", 2.5])
def test_a_size_is_a_count_or_auto(key, value):
    with pytest.raises(InputError, match=f"'{key}' must be a whole number greater than 0, or auto"):
        load_recipe("openi/t5-small", {key: value})
