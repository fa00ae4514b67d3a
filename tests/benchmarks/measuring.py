"""Start lag, losses, CPU and memory of a running cluster."""

import time
from array import array
from collections import Counter
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from tests.support.cluster import Cluster
from tests.support.databases import fresh_mysql_database

_SERVERS = {"mariadbd": "database", "mysqld": "database", "beam.smp": "broker"}


@contextmanager
def bench_cluster(servers, folder, *, admins=1, executors=2):
    folder.mkdir()
    with fresh_mysql_database(servers.mysql_url) as url, Cluster(folder, url, servers.broker_url) as cluster:
        cluster.write("handlers.py", Path(__file__).with_name("handlers.py").read_text())
        cluster.admins = [cluster.start_admin() for _ in range(admins)]
        cluster.apply()
        cluster.executors = [cluster.start_executor() for _ in range(executors)]
        yield cluster


@dataclass
class Lags:
    milliseconds: list
    lost: int
    doubled: int

    def percentile(self, share):
        return self.milliseconds[min(len(self.milliseconds) - 1, int(len(self.milliseconds) * share))]

    def __str__(self):
        if not self.milliseconds:
            return f"nothing started, lost {self.lost}"
        early = sum(lag < 0 for lag in self.milliseconds)
        figures = f"p50 {self.percentile(0.5):.1f} ms, p99 {self.percentile(0.99):.1f} ms"
        return f"{figures}, lost {self.lost}, doubled {self.doubled}, early {early}"


def read_starts(cluster):
    """Stop the executors, and return what their handlers noted: (start, scheduled time, job and shard)."""
    for executor in cluster.executors:
        executor.terminate()
    notes = array("d", b"".join(file.read_bytes() for file in cluster.folder.glob("starts-*.bin")))
    return list(zip(notes[::3], notes[1::3], notes[2::3], strict=True))


def lags(starts, first, last, expected):
    """Of the fires scheduled from `first` to `last`."""
    chosen = [start for start in starts if first <= start[1] <= last]
    distinct = len({start[1:] for start in chosen})
    return Lags(sorted((at - due) * 1000 for at, due, _ in chosen), expected - distinct, len(chosen) - distinct)


class Usage:
    """CPU seconds by role since it was made, and the peak memory of one admin and of one executor."""

    def __init__(self, cluster):
        self._members = [("admin", each.family()) for each in cluster.admins]
        self._members += [("executor", each.family()) for each in cluster.executors]
        # Servers in a container or on another machine cannot be seen, and are left out.
        self._members += [(_SERVERS[each.name()], [each]) for each in psutil.process_iter() if each.name() in _SERVERS]
        self._began, self._before = time.monotonic(), self._cpu()
        self.peak_mb = Counter()

    def _cpu(self):
        seconds = Counter()
        for role, family in self._members:
            with suppress(psutil.Error):
                seconds[role] += sum(sum(each.cpu_times()[:2]) for each in family)
        return seconds

    def watch_until(self, moment):
        while (left := moment - time.time()) > 0:
            time.sleep(min(1, left))
            for role, family in self._members:
                if role in ("admin", "executor"):
                    self.peak_mb[role] = max(self.peak_mb[role], sum(each.memory_info().rss for each in family) / 2**20)
        self.seconds, self.cpu = time.monotonic() - self._began, self._cpu() - self._before
        return self

    def per_run(self, runs):
        cpu = ", ".join(f"{role} {seconds / runs * 1e6:.0f}" for role, seconds in self.cpu.items())
        return (
            f"CPU µs a run: {cpu}; peak MB: admin {self.peak_mb['admin']:.0f}, executor {self.peak_mb['executor']:.0f}"
        )


def sleep_until(moment):
    time.sleep(max(0, moment - time.time()))


def timed(action, repeats=5):
    """The median seconds of an action."""
    seconds = []
    for _ in range(repeats):
        began = time.perf_counter()
        action()
        seconds.append(time.perf_counter() - began)
    return sorted(seconds)[len(seconds) // 2]
