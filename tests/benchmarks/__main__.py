"""`python -m tests.benchmarks [NAME[:ARGUMENT=NUMBER,...]]...` runs the named benchmarks, or else the usual set."""

import itertools
import os
import platform
import sys
import tempfile
from pathlib import Path

from tests.benchmarks import browsing, scheduling
from tests.benchmarks.measuring import bench_cluster
from tests.support.servers import start_servers

BENCHMARKS = {
    "steady": scheduling.steady,
    "burst": scheduling.burst,
    "policies": scheduling.policies,
    "browsing": browsing.browsing,
    "saturated": scheduling.saturated,
    "idle": scheduling.idle,
    "commands": scheduling.commands,
}
USUAL = [
    *("steady:count=2000", "steady:count=5000,seconds=30", "steady:count=5,seconds=20", "burst:count=1000", "burst"),
    *("policies", "saturated", "browsing", "idle", "commands"),
]


def main(wanted):
    print(f"Python {platform.python_version()}, {os.cpu_count()} cores")
    with start_servers() as servers, tempfile.TemporaryDirectory() as scratch:
        folders = (Path(scratch, str(number)) for number in itertools.count())
        for each in wanted or USUAL:
            name, _, given = each.partition(":")
            arguments = {key: int(value) for key, value in (pair.split("=") for pair in given.split(",") if pair)}
            for line in BENCHMARKS[name](lambda **shape: bench_cluster(servers, next(folders), **shape), **arguments):
                print(line, flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
