"""The backend that a launch calls for."""

from genfair.distributed.engine import DdpEngine, Engine
from genfair.distributed.ranks import Ranks
from genfair.distributed.zero import ZeroEngine


def engine_class(ranks: Ranks) -> type[Engine]:
    if ranks.zero:
        return ZeroEngine
    return DdpEngine if ranks.count > 1 else Engine
