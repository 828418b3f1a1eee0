"""Describe the public surface of whichever GenFair is imported: a release's for its record, or today's."""

import inspect
import json
from typing import get_args, get_type_hints

import typer

import genfair
from genfair.cli import app
from genfair.config.loading import load_recipe
from genfair.config.specification import Priority
from genfair.config.study import StudySettings

# The least that each file may say, and then each optional section with as little as it takes.
RECIPE = {"model": {"name": "model"}, "data": {"path": "examples.jsonl"}}
STUDY = {
    "recipe": "recipe.yaml",
    "arms": {"ce": {}, "selective": {}},
    "primary": {"baseline": "ce", "treated": "selective", "attribute": "age", "metric": "rougeL"},
}
PRIORITY = {"name": "Typos", "perturbation": "typos", "measure": "score_drop", "threshold": 0.05}
SMALLEST = [
    ("recipe", RECIPE),
    ("recipe", RECIPE | {"model": {"name": "model", "lora": {}}}),
    ("recipe", RECIPE | {"model": {"name": "r2gen", "r2gen": {}}}),
    ("recipe", RECIPE | {"data": {"path": "examples.jsonl", "fold": {"index": 0, "count": 2}}}),
    ("recipe", RECIPE | {"training": {"augment": "typos"}}),
    ("study", STUDY),
    ("study", STUDY | {"folds": 3}),
    ("priority", PRIORITY),
]


def read_settings(kind, values):
    """A recipe, a study or a priority as it is understood, with every default filled in."""
    read = {"recipe": load_recipe, "study": StudySettings.model_validate, "priority": Priority.model_validate}
    return read[kind](values).model_dump(mode="json")


def describe_commands():
    group = typer.main.get_command(app)
    return {name: _describe_command(one) for name, one in {"genfair": group, **group.commands}.items()}


def _describe_command(command):
    arguments, flags = [], {}
    for parameter in command.params:
        described = {
            "is_switch": getattr(parameter, "is_flag", False),
            "repeats": parameter.multiple or parameter.nargs == -1,
            "required": parameter.required,
            "default": parameter.default,
        }
        if parameter.param_type_name == "argument":
            arguments.append(described)
        else:
            flags |= dict.fromkeys([*parameter.opts, *parameter.secondary_opts], described)
    return {"arguments": arguments, "flags": flags}


def describe_function(function):
    """The parameters that may be given by position, in order, and all that may be given by name."""
    positional, keywords = [], {}
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            for options in get_args(get_type_hints(function).get(name)):
                keywords |= {key: {"required": False} for key in sorted(options.__annotations__)}
            continue
        if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            positional.append(name)
        if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            keywords[name] = {"required": parameter.default is parameter.empty}
            if parameter.default is not parameter.empty:
                keywords[name]["default"] = json.loads(json.dumps(parameter.default, default=repr))
    return {"positional": positional, "keywords": keywords}


def small_results():
    """A result of each kind, by its JSON file's name. Call it in the folder of the stored examples."""
    outputs, options = "inputs/outputs.csv", {"score": "rating", "resamples": 100}
    return {
        "audit": genfair.audit(outputs, **options),
        "compare": genfair.compare(outputs, "inputs/other-outputs.csv", **options),
        "stress": genfair.stress(None, "inputs/variants.csv", "inputs/priorities.yaml"),
        "study": genfair.study("inputs/study.yaml", "study", report_only=True),
    }


def describe_result(result):
    members = {name: getattr(result, name) for name in dir(result) if not name.startswith("_")}
    return {
        "methods": {name: describe_function(one) for name, one in members.items() if callable(one)},
        "attributes": [name for name, one in members.items() if not callable(one)],
        "columns": list(result.to_frame().columns),
    }


def frames_of(result):
    """Each table that a result offers, by column."""
    frames = {name: getattr(result, name, None) for name in ("scores", "pairs")}
    return {
        name: {column: json.loads(frame[column].to_json(orient="values")) for column in frame}
        for name, frame in (frames | {"to_frame": result.to_frame()}).items()
        if frame is not None
    }


def loss_values():
    import torch

    scores = torch.tensor([[-1.0, -0.4, -0.9, -2.0], [-0.3, -0.5, -0.1, 0.0]])
    quality = torch.tensor([[0.9, 0.2, 0.5, 0.5], [0.1, 0.8, 0.4, torch.nan]])
    return {
        "ranking_loss": genfair.ranking_loss(scores, quality).tolist(),
        "ranking_loss with a margin": genfair.ranking_loss(scores, quality, 0.3).tolist(),
        "selective_loss": genfair.selective_loss(torch.tensor([0.2, 1.5, 0.7, 0.9, 0.1]), 0.5).item(),
    }
