"""What the tests of ranks run in place of `genfair`: `python -m testbed.rank_probes PROBE ARGUMENT...`."""

import os
import sys
from pathlib import Path

import torch
from safetensors.torch import save_file

from genfair.cli import main
from genfair.config.model import ModelSettings
from genfair.data import images
from genfair.distributed.ranks import Ranks
from genfair.distributed.zero import ready_to_decode
from genfair.models import load_model
from genfair.models.protocol import LoadOptions, TextGenerator
from genfair.models.r2gen.pixels import SmallImages
from genfair.models.seq2seq.packed import PackedSeq2Seq
from testbed.tiny import EVERY_WORD

RANK = os.environ.get("RANK", "0")
ROWS = EVERY_WORD.with_columns({"source": ["clear"]})


def loaded_weights(folder, ranks):
    """Every weight under each of its names, as training would start from it."""
    options = LoadOptions(40, 16, device=str(ranks.device), training_rows=ROWS, sharding=ranks.sharding)
    model = load_model(ModelSettings(name=str(folder)), options)
    with ready_to_decode(model, ranks, gather=True):
        return {name: tensor.detach().clone().contiguous() for name, tensor in model.state_dict().items()}


def weights(out, *folders):
    ranks = Ranks()
    for number, folder in enumerate(folders):
        save_file(loaded_weights(folder, ranks), Path(out) / f"{number}-{RANK}.safetensors")


def small_memory(*command):
    """The second rank has room for only two sources in a pass."""

    def limited(method):
        def call(model, sources, *rest):
            if RANK == "1" and len(sources) > 2:
                raise torch.OutOfMemoryError
            return method(model, sources, *rest)

        return call

    PackedSeq2Seq.forward, PackedSeq2Seq.sample = (
        limited(TextGenerator.forward),
        limited(PackedSeq2Seq.sample),
    )
    _run(command)


def image_reads(log, *command):
    """Note each image that a rank decodes, and each small copy that it reads."""

    def noted(kind, function):
        def call(*arguments):
            with Path(log).open("a") as file:
                file.write(f"{kind}\n")
            return function(*arguments)

        return call

    images.open_image, SmallImages.load = noted("decoded", images.open_image), noted("read", SmallImages.load)
    _run(command)


def _run(command):
    sys.argv[1:] = command
    main()


if __name__ == "__main__":
    {probe.__name__: probe for probe in (weights, small_memory, image_reads)}[sys.argv[1]](*sys.argv[2:])
