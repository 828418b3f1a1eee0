"""All that a run imports, for the process from which ranks are forked."""

import gc
from importlib import import_module
from importlib.util import find_spec

# A run imports most of these only when it comes to them, which would cost each fork seconds.
MODULES = [
    "genfair.cli",
    "genfair.finetuning.train",
    "accelerate.commands.launch",
    "nltk",
    "peft",
    "transformers.models.bart.modeling_bart",
]
if find_spec("deepspeed"):
    MODULES += ["deepspeed", "deepspeed.runtime.zero.muon.muon_optimizer"]

# Importing makes millions of objects and little garbage, and no fork should walk them again.
gc.disable()
for name in MODULES:
    import_module(name)
gc.freeze()
gc.enable()
