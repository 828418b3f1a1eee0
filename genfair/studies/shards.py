"""Dividing a study's jobs among processes that do not talk to each other."""

import os
import re
from collections.abc import Sequence
from itertools import groupby

from genfair.errors import InputError
from genfair.studies.plan import Job


def read_shard(shard: str | None) -> tuple[int, int]:
    """`I/N` as a number from 0 and a count. By default, this task's place in its Slurm array."""
    if shard is None:
        return _slurm_shard() if "SLURM_ARRAY_TASK_ID" in os.environ else (0, 1)
    found = re.fullmatch(r"([0-9]{1,6})/([0-9]{1,6})", shard)
    if not found or int(found[1]) >= int(found[2]):
        raise InputError(f"--shard '{shard}' is not understood. Write I/N, as in 0/2 and 1/2 for two shards.")
    return int(found[1]), int(found[2])


def share_of(jobs: Sequence[Job], index: int, count: int) -> list[Job]:
    """The jobs of one fold and seed share a warm start, so they part only if there are shards to spare."""
    starts = [list(each) for _, each in groupby(jobs, lambda job: (job.fold, job.seed))]
    if count > len(starts):
        # Each spare shard goes where the most jobs are left to a shard.
        pieces = [1] * len(starts)
        for _ in range(count - len(starts)):
            pieces[max(range(len(starts)), key=lambda at: len(starts[at]) / pieces[at])] += 1
        split = [each[at::parts] for each, parts in zip(starts, pieces, strict=True) for at in range(parts)]
        return split[index]
    shards: list[list[Job]] = [[] for _ in range(count)]
    for each in sorted(starts, key=len, reverse=True):
        min(shards, key=len).extend(each)
    return shards[index]


def _slurm_shard() -> tuple[int, int]:
    task, first, last, count = (
        int(os.environ.get(f"SLURM_ARRAY_TASK_{name}", "0")) for name in ("ID", "MIN", "MAX", "COUNT")
    )
    if last - first + 1 != count:
        raise InputError("This Slurm array has gaps in its task ids. Use --array 0-N, or give --shard I/N.")
    return task - first, count
