"""The benchmark's executor. Its handlers note their start in memory, and the notes are written out at the stop."""

import os
import time
from array import array
from pathlib import Path
from zlib import crc32

from cronhop_executor import Executor

executor = Executor(os.environ["TEST_APP"])
starts = array("d")


@executor.handler
def empty(run):
    starts.extend((time.time(), run.order.scheduled_at / 1000, crc32(run.job.encode()) * 1000 + run.shard_index))


@executor.handler
def busy(run):
    empty(run)
    time.sleep(float(run.params))


@executor.on_stop
def write_notes():
    Path(f"starts-{os.getpid()}.bin").write_bytes(starts.tobytes())
