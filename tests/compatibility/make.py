"""Store what a release writes, and a record of its public surface, for every later commit to be tested on.

    git archive COMMIT --prefix release/ | tar -x -C ..
    python tests/compatibility/make.py ../release tests/compatibility/format2

Format 1 was made so from commit 4177cef. A format's examples are made once, and are never edited or made
again to suit later code. `tar -xf examples.tar.xz` shows them.
"""

import argparse
import contextlib
import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
GROUPS = "--by age:65 --by sex --min-group 5"
QUICK = f"{GROUPS} --resamples 200"
EXAMPLES = "prepared/examples.jsonl"
EVERY_TEXT_METRIC = " ".join(
    f"--metric {name}"
    for name in (
        *("rouge1", "rouge2", "rougeL", "rougeLsum"),
        *("chexpert_precision", "chexpert_recall", "chexpert_f1"),
    )
)
# Each example's folder, and the command that writes it when given that folder as --out.
COMMANDS = {
    "prepared": "prepare table inputs/reports.csv --source source --reference reference --id id "
    "--shares 55/10/35 --by age:65 --by sex",
    "selective": "train inputs/recipe.yaml --cache cache",
    "ce": "train inputs/recipe.yaml objective.method=ce --cache cache",
    "own-candidates": "train inputs/recipe.yaml candidates.path=inputs/candidates.jsonl "
    "candidates.rouge_weight=0.5 candidates.chexpert_weight=2 objective.rarity=0.5 --cache cache",
    "unbroken": "train inputs/recipe.yaml training.seed=1 candidates.chexpert_weight=0",
    "unbroken-last": "train inputs/recipe.yaml training.keep=last",
    "adapter": "train inputs/adapter.yaml",
    "r2gen": "train inputs/r2gen.yaml",
    "evaluation": f"evaluate selective {EXAMPLES} --beams 1 --resamples 200 --min-group 5",
    "adapter-evaluation": f"evaluate adapter {EXAMPLES} {QUICK}",
    "r2gen-evaluation": f"evaluate r2gen inputs/studies.jsonl {QUICK}",
    "audit": "audit inputs/outputs.csv --by age:65 --by sex",
    "audit-adjusted": f"audit inputs/outputs.csv {QUICK} --by sex+age:65 --score rating {EVERY_TEXT_METRIC} "
    "--adjust findings --adjust site --uncertain negative --margin 0.1 --alpha 0.1 --seed 3 --fail-on gap "
    "--floor rougeL=0.9",
    "audit-shareable": f"audit inputs/outputs.csv {QUICK} --by age:42,65 --shareable",
    "comparison": f"compare --baseline ce --treated selective --treated own-candidates {QUICK}",
    "comparison-of-files": "compare --baseline inputs/outputs.csv --treated inputs/other-outputs.csv "
    f"{QUICK} --score rating --metric rougeL --metric chexpert_f1 --adjust site --common",
    "study": "study inputs/study.yaml --no-estimate",
    "stress": f"stress selective {EXAMPLES} --spec summarization {GROUPS}",
    "stress-of-images": "stress r2gen inputs/studies.jsonl --spec report_generation --limit 12",
    "stress-of-outputs": f"stress inputs/variants.csv --spec inputs/priorities.yaml {GROUPS} --keep-texts",
}
# Each killed run has the command of an unbroken one. The first ends on a best model from before its
# checkpoint, and the second on the weights of its last step.
KILLED = {"killed": "unbroken", "killed-last": "unbroken-last"}
# How many updates before its end a killed run dies.
UPDATES_LOST = 2


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("release", type=Path, help="A checkout of the release.")
    parser.add_argument("out", type=Path, help="A new folder for its examples.")
    arguments = parser.parse_args()
    release, out = arguments.release.resolve(), arguments.out.resolve()
    if out.exists():
        parser.error(f"{out} exists, and a format's examples are made only once.")
    os.environ |= {"PYTHONPATH": str(release), "OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
    sys.path.insert(0, str(release))

    import genfair

    if not Path(genfair.__file__).is_relative_to(release):
        parser.error(f"{release} is not a checkout of GenFair.")
    with neutral_folder():
        commands = make_examples()
        record = record_surface(release)
        check_no_paths(release, HERE, Path.home(), Path(sys.prefix))
        out.mkdir(parents=True)
        pack(out / "examples.tar.xz")
    write_json(out / "commands.json", commands)
    write_json(out / "surface.json", record)


@contextlib.contextmanager
def neutral_folder():
    """An adapter stores the absolute path of its base model, so that path must tell nothing."""
    folder = Path(tempfile.gettempdir(), "genfair-examples")
    folder.mkdir()
    try:
        with contextlib.chdir(folder):
            yield
    finally:
        shutil.rmtree(folder)


def make_examples():
    import inputs

    inputs.write_inputs(Path("inputs"))
    commands = {name: run(name, command) for name, command in COMMANDS.items()}
    for name, unbroken in KILLED.items():
        run_and_kill(name, unbroken)
    return commands


def run(name, command):
    status = subprocess.run([sys.executable, "-m", "genfair", *command.split(), "--out", name]).returncode
    # Status 1 is a failed gate or stress test, and is stored with the rest.
    if (
        status not in (0, 1)
        or not Path(name, "prepare.json" if name == "prepared" else "report.html").exists()
    ):
        sys.exit(f"genfair {command} failed.")
    return {"command": command, "status": status}


def run_and_kill(name, unbroken):
    updates = len(Path(unbroken, "metrics.jsonl").read_text().splitlines()) - UPDATES_LOST
    program = f"import make; make.run_until_killed({updates})"
    killed = subprocess.run(
        [sys.executable, "-c", program, *COMMANDS[unbroken].split(), "--out", name],
        env=os.environ | {"PYTHONPATH": os.pathsep.join([os.environ["PYTHONPATH"], str(HERE)])},
    )
    if killed.returncode != -signal.SIGKILL:
        sys.exit(f"The run {name} ended before it could be killed.")


def run_until_killed(updates):
    """Run the command line, and die with no chance to tidy up as soon as so many updates are made."""
    from torch.optim.optimizer import register_optimizer_step_post_hook

    from genfair import cli

    made = itertools.count(1)

    def count(*_):
        if next(made) == updates:
            os.kill(os.getpid(), signal.SIGKILL)

    register_optimizer_step_post_hook(count)
    cli.main()


def record_surface(release):
    import surface

    import genfair
    from genfair.config.recipe import Recipe
    from genfair.config.specification import Priority

    results = surface.small_results()
    for name in COMMANDS:
        # A study also writes a compare.json, so the kinds are tried from the last.
        kind = next((kind for kind in reversed(results) if Path(name, f"{kind}.json").is_file()), None)
        if kind:
            frames = surface.frames_of(type(results[kind]).load(name))
            write_json(Path("frames", f"{name}.json"), {"kind": kind, "frames": frames})
    public = {name: getattr(genfair, name) for name in genfair.__all__}
    recipes = [f"{path.parent.name}/{path.stem}" for path in sorted(release.glob("recipes/*/*.yaml"))]
    return {
        "commands": surface.describe_commands(),
        "exceptions": {
            name: [base.__name__ for base in one.__mro__ if base.__module__ == "builtins"]
            for name, one in public.items()
            if isinstance(one, type)
        },
        "functions": {
            name: surface.describe_function(one) for name, one in public.items() if not isinstance(one, type)
        },
        "results": {kind: surface.describe_result(result) for kind, result in results.items()},
        "losses": surface.loss_values(),
        "settings": [
            {"kind": kind, "given": given, "understood": surface.read_settings(kind, given)}
            for kind, given in surface.SMALLEST
        ],
        "choices": {"recipe": choices(Recipe), "priority": choices(Priority)},
        "recipes": {name: surface.read_settings("recipe", name) for name in recipes},
    }


def choices(settings):
    """The values of each key that takes one of a few, by dotted key."""
    schema, found = settings.model_json_schema(), {}

    def visit(node, key):
        node = schema["$defs"][node["$ref"].rpartition("/")[2]] if "$ref" in node else node
        if values := node.get("enum") or ([node["const"]] if "const" in node else None):
            found.setdefault(key, []).extend(values)
        for inner in [*node.get("anyOf", []), *filter(None, [node.get("items")])]:
            visit(inner, key)
        for name, inner in node.get("properties", {}).items():
            visit(inner, f"{key}.{name}".lstrip("."))

    visit(schema, "")
    return found


def check_no_paths(*folders):
    """The examples must tell nothing of the machine that made them."""
    for file in filter(Path.is_file, Path().rglob("*")):
        for folder in folders:
            if f"{folder}/".encode() in file.read_bytes():
                sys.exit(f"{file} holds the path {folder}.")


def pack(archive):
    def anonymous(member):
        return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)

    with tarfile.open(archive, "w:xz", preset=9) as tar:
        for path in sorted(Path().iterdir()):
            tar.add(path, filter=anonymous)


def write_json(path, value):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(value, indent=1) + "\n")


if __name__ == "__main__":
    main()
