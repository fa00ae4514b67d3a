"""The executor under chaos. It keeps its own record of starts and ends, on a clock that no fault can change."""

import os
import time

from cronhop_executor import Executor

executor = Executor(os.environ["TEST_APP"])
_EPOCH = float(os.environ["TEST_EPOCH"])
_record = os.open(f"record-{os.getpid()}.tsv", os.O_WRONLY | os.O_CREAT | os.O_APPEND)


def _note(event, run):
    os.write(_record, f"{event}\t{run.id}\t{_EPOCH + time.monotonic()}\n".encode())


@executor.handler
def work(run):
    _note("start", run)
    try:
        print("working")
        run.sleep(float(run.params))
    finally:
        _note("end", run)
