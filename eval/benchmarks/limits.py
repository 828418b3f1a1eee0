"""How soon, and with what status, `genfair audit` refuses huge lines, cells and nesting under a cap of 1 GB.

    python -m eval.benchmarks.limits SCRATCH_FOLDER

The cap is on the address space, as `ulimit -v` sets it. Linux only.
"""

import gzip
import os
import resource
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import pyarrow
import pyarrow.parquet

CAP = 1 << 30
MEGABYTE = 1_000_000
CSV, RECORD = b"id,sex,reference,prediction\n1,F,a,", b'{"id": 1, "sex": "F", "prediction": '
JSONL = RECORD + b'"a"}\n' + RECORD
# A file's start, the piece that it repeats, and the megabytes of that.
TEXTS = {
    "cell.csv.gz": (CSV, b"a", 4000),
    "cell-of-lines.csv.gz": (CSV + b'"', b"a\n", 4000),
    "row-of-lines.csv.gz": (CSV, b'"a\n",', 4000),
    "commas.csv.gz": (CSV, b",", 4000),
    "cell.jsonl.gz": (JSONL + b'"', b"a", 4000),
    "long-cells.jsonl.gz": (b"", RECORD + b'"' + b"a" * 2 * MEGABYTE + b'"}\n', 4000),
    "cell.json.gz": (b"[" + RECORD + b'"', b"a", 4000),
    "cell-of-lines.json.gz": (b"[" + RECORD + b'"', b"a\n", 4000),
    "list.json.gz": (b"[" + RECORD + b"[", b"0,\n", 4000),
    "nesting.json.gz": (b"", b"[", 4000),
    "cell.txt.gz": (b"", b"a", 4000),
    "line.csv": (b"", b"a,", 500),
    "line.json": (b"[", RECORD + b'"a"},', 500),
    "line.jsonl": (RECORD + b'"', b"a", 500),
    "line.txt": (b"", b"word ", 500),
}


def files(folder: Path) -> Iterator[Path]:
    for name, (start, piece, megabytes) in TEXTS.items():
        block = piece * max(MEGABYTE // len(piece), 1)
        # Gzip files may be joined, so one block is packed once.
        pack = gzip.compress if name.endswith(".gz") else bytes
        with (folder / name).open("wb") as file:
            file.writelines([pack(start), *[pack(block)] * (megabytes * MEGABYTE // len(block))])
        yield folder / name
    for name, others in (("cell.parquet", 0), ("cell-among-many.parquet", 1000)):
        table = pyarrow.table({"prediction": ["a" * 500 * MEGABYTE, *["a"] * others]})
        options = {"compression": "zstd", "use_dictionary": False, "write_statistics": False}
        pyarrow.parquet.write_table(table, folder / name, **options)
        del table
        yield folder / name


def measure(path: Path) -> str:
    start = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, "-m", "genfair", "audit", str(path), "--by", "sex"],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (CAP, CAP)),
    ) as process:
        message = process.stderr.read().strip().replace(str(path), "FILE")[-200:]
        _, status, usage = os.wait4(process.pid, 0)
    seconds, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    code = os.waitstatus_to_exitcode(status)
    return f"{path.name}: status {code}, {seconds:.1f} s, {cpu:.1f} CPU s. {message}"


if __name__ == "__main__":
    for file in files(Path(sys.argv[1])):
        print(measure(file), flush=True)
        file.unlink()
