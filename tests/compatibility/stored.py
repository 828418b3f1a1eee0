"""Read the stored examples, and hold what today's code gives against them."""

import json
import math
from pathlib import Path

FORMATS = sorted(Path(__file__).parent.glob("format*"))

# Sentences may be reworded, and these other fields differ by release or by machine.
SENTENCES = {"warnings", "message", "statement", "reason"}
INCIDENTAL = {"genfair", "libraries", "version", "versions", "hardware", "device", "file"}
INCIDENTAL |= {"seconds", "tokens_per_second", "peak_memory_gb"}


def read_json(path):
    return json.loads(Path(path).read_text())


def read_lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def differences(stored, today, tolerance=1e-9, ignored=(), where=""):
    """Each place where `today` lacks a field of `stored`, or has another value. It may have more fields."""
    if isinstance(stored, dict) and isinstance(today, dict):
        for key, value in stored.items():
            if key not in today:
                yield f"{where}.{key} is gone"
            elif key in SENTENCES:
                if value and not (today[key] and type(today[key]) is type(value)):
                    yield f"{where}.{key} was {value!r}, and is {today[key]!r}"
            elif key not in INCIDENTAL and key not in ignored:
                yield from differences(value, today[key], tolerance, ignored, f"{where}.{key}")
    elif isinstance(stored, list) and isinstance(today, list) and len(stored) == len(today):
        for index, pair in enumerate(zip(stored, today, strict=True)):
            yield from differences(*pair, tolerance, ignored, f"{where}[{index}]")
    elif isinstance(stored, float) and isinstance(today, int | float):
        if not math.isclose(stored, today, rel_tol=tolerance, abs_tol=tolerance):
            yield f"{where} was {stored!r}, and is {today!r}"
    elif stored != today:
        yield f"{where} was {stored!r}, and is {today!r}"


def assert_holds(stored, today, **options):
    found = list(differences(stored, today, **options))
    assert not found, "\n".join([f"{len(found)} differences:", *found[:20]])
