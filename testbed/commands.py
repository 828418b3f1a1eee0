"""Several commands in one launch, which spares the seconds that each would take to start.

    python -m testbed.commands FILE

FILE is a JSON list of argument lists. The main rank writes each one's exit status and messages to FILE.out.
"""

import gc
import io
import json
import os
import sys
from contextlib import redirect_stderr
from pathlib import Path

import torch

from genfair.cli import main

if __name__ == "__main__":
    file, outcomes, rank = Path(sys.argv[1]), [], os.environ.get("RANK", "0")
    for arguments in json.loads(file.read_text()):
        sys.argv = ["genfair", *arguments]
        with redirect_stderr(io.StringIO()) as messages:
            try:
                main()
            except SystemExit as stop:
                outcomes.append([stop.code or 0, messages.getvalue()])
        print(messages.getvalue(), flush=True)
        gc.collect()
        # A large model that stayed would leave no room for the next stage's.
        assert (
            not any(
                type(found) is torch.nn.Parameter and hasattr(found, "ds_id") for found in gc.get_objects()
            )
            or outcomes[-1][0]
        )
        # Otherwise each later collection walks all that torch and transformers have imported.
        gc.freeze()
    if rank == "0":
        Path(f"{file}.out").write_text(json.dumps(outcomes))
