"""Takes a rank's place under a launcher, and hands the rank's environment to a process that is forked for it.

    python -m testbed.stand_in FOLDER

It stays until FOLDER is gone, since the ranks meet through the launcher.
"""

import json
import os
import sys
import time
from pathlib import Path

if __name__ == "__main__":
    folder, rank, launcher = Path(sys.argv[1]), os.environ["RANK"], os.getppid()
    (folder / rank).write_text(json.dumps(dict(os.environ)))
    (folder / rank).rename(folder / f"{rank}.json")
    while folder.exists() and os.getppid() == launcher:
        time.sleep(0.1)
