"""Run commands on whatever `cuda:0` is, and note where the models' work took place.

    python STAND_IN -m testbed.on_gpu FILE

FILE is a JSON list of cases, each with a `command` and perhaps some values to `patch`. The outcomes go to
FILE.out.
"""

import io
import json
import sys
from contextlib import ExitStack, redirect_stderr
from pathlib import Path
from unittest.mock import patch

import torch

from genfair.cli import main


def run(case):
    places = set()

    def note(module, inputs, output):
        if isinstance(module, torch.nn.Linear):
            places.add(f"{output.device.type} {output.dtype}")

    sys.argv, status = ["genfair", *case["command"]], None
    with ExitStack() as held, redirect_stderr(io.StringIO()) as messages:
        held.enter_context(torch.nn.modules.module.register_module_forward_hook(note))
        for name, value in case.get("patch", {}).items():
            held.enter_context(patch(name, **value))
        try:
            main()
        except SystemExit as stop:
            status = stop.code or 0
    return {"status": status, "messages": messages.getvalue(), "places": sorted(places)}


if __name__ == "__main__":
    file = Path(sys.argv[1])
    Path(f"{file}.out").write_text(json.dumps([run(case) for case in json.loads(file.read_text())]))
