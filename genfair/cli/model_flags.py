"""The flags that `evaluate` and `stress` share: which rows, which model, and how it predicts."""

from typing import Any

from genfair.cli.audit_flags import Flag

MODEL_HELP = "A run folder, a model's or an adapter's folder, a hub id, or R2Gen's .pth."
MODEL_FLAGS = {
    "Examples": {
        "split": Flag(
            str, "NAME", "train, validation, test or all. Default: test, or all if there are no splits."
        ),
        "limit": Flag(int, "N", "Predict a seeded sample of this many rows."),
        "source": Flag(str, "COLUMN", "The column of the model's input."),
        "images": Flag(str, "COLUMN", "The column of the images' paths."),
        "image_root": Flag(str, "DIR", "Where those paths start. Default: beside DATA."),
    },
    "Model": {
        "revision": Flag(str, "REF", "A branch, tag or commit on the hub."),
        "base": Flag(str, "MODEL", "An adapter's base model, if it is not where the adapter says."),
        "load_in_4bit": Flag(bool, None, "Hold the weights in 4 bits.", has_opposite=True),
        "annotation": Flag(str, "FILE", "The annotation.json of R2Gen's .pth. Default: beside it."),
        "r2gen": Flag(list[str], "KEY=VALUE", "Repeats. A setting of R2Gen's .pth, such as heads=4."),
    },
    "Prediction (default: the model's own)": {
        "chat": Flag(bool, None, "Put the prompt in the model's chat template.", has_opposite=True),
        "prompt": Flag(
            str, "TEXT", "What the model reads, such as 'summarize: {source}'. \\n breaks a line."
        ),
        "max_source_tokens": Flag(int, "N", "Longer sources are cut, and counted."),
        "beams": Flag(int, "N", "1 decodes greedily."),
        "max_tokens": Flag(int, "N", "The longest output."),
        "min_tokens": Flag(int, "N", "The shortest output."),
        "length_penalty": Flag(float, "X", "Above 0, beam search favours longer outputs."),
        "early_stopping": Flag(
            bool, None, "End a search once all its beams have finished.", has_opposite=True
        ),
        "repetition_penalty": Flag(float, "X", "Above 1, repeated tokens are less likely."),
        "no_repeat_ngram": Flag(int, "N", "Forbid repeating N tokens in a row. 0 allows it."),
        "precision": Flag(str, "NAME", "fp32 or bf16."),
        "batch_size": Flag(int, "N", "Examples decoded at once. Lower it to save memory."),
        "gather": Flag(
            bool,
            None,
            "Under ZeRO-3, hold the whole model on each rank. Default: if it fits.",
            has_opposite=True,
        ),
    },
}


def as_keywords(flags: dict[str, Any]) -> dict[str, Any]:
    """Read the two flags that a shell cannot give as Python would."""
    from genfair.config.loading import parse_overrides

    keywords = dict(flags)
    if "r2gen" in flags:
        keywords["r2gen"] = parse_overrides(flags["r2gen"])
    if "prompt" in flags:
        keywords["prompt"] = flags["prompt"].replace("\\n", "\n")
    return keywords
