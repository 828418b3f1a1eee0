"""What an X-ray of MIMIC-CXR's size costs R2Gen: when it is first decoded, and in each epoch after that.

    python -m eval.benchmarks.images

The images are made-up JPEGs of 2,544 by 3,056 pixels. Times are CPU milliseconds, with the files in memory.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from eval.benchmarks.timing import timed
from genfair.data.array_store import ArrayStore
from genfair.data.images import IMAGE_HASHES, check_images
from genfair.data.tables import read_table
from genfair.files import files_under, write_json
from genfair.models.r2gen.pixels import SmallImages, StudyImages

COUNT, SIZE = 40, (2544, 3056)


def made_up_x_ray(path: Path, seed: int) -> str:
    random = np.random.default_rng(seed)
    smooth = Image.fromarray(random.integers(20, 230, (24, 20), np.uint8)).resize(
        SIZE, Image.Resampling.BICUBIC
    )
    grain = random.normal(0, 2, SIZE[::-1])
    Image.fromarray((np.asarray(smooth) + grain).clip(0, 255).astype(np.uint8)).save(path, quality=95)
    return str(path)


def measure(folder: Path) -> dict[str, float]:
    paths = [made_up_x_ray(folder / f"{seed}.jpg", seed) for seed in range(COUNT)]
    small, table = (
        SmallImages(224, True, ArrayStore(folder / "small")),
        pd.DataFrame({"images": [[p] for p in paths]}),
    )
    checking, checked = timed(check_images, read_table(table), {}, small.keep)

    def epoch(digests: list[str]) -> float:
        studies = [
            StudyImages((), False, (p,), digests=(d,), small=small)
            for p, d in zip(paths, digests, strict=True)
        ]
        return timed(lambda: [study.load(seed) for seed, study in enumerate(studies)])[0].cpu

    return {
        "check_and_store_ms": 1000 * checking.cpu / COUNT,
        "from_the_small_copy_ms": 1000 * epoch(checked.text(IMAGE_HASHES)) / COUNT,
        "from_the_file_ms": 1000 * epoch([""] * COUNT) / COUNT,
        "small_copy_kb": sum(path.stat().st_size for path in files_under(folder / "small")) / COUNT / 1000,
        "file_kb": sum(Path(path).stat().st_size for path in paths) / COUNT / 1000,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, default=Path("eval/results/images.json"))
    with tempfile.TemporaryDirectory() as scratch:
        results = {name: round(value, 1) for name, value in measure(Path(scratch)).items()}
    write_json(parser.parse_args().out, results)
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
