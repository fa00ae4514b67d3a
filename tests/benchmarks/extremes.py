"""A thousand executors, and more work than the machine can do."""

import math
import re
import sys
import time

from sqlalchemy import func, select

from cronhop_admin.store.tables import runs
from tests.benchmarks import simulated
from tests.benchmarks.measuring import Usage, drain, instant, jobs, lags, read_starts, sleep_until
from tests.support.cluster import http
from tests.support.waiting import eventually


def fleet(bench, count=1000, seconds=130):
    """For longer than it takes to evict an executor, with a broadcast every 10 s."""
    with bench.cluster(executors=0) as cluster:
        simulator = cluster.spawn(sys.executable, simulated.__file__, cluster.app, str(count))
        eventually(lambda: cluster.api("GET", "/overview")["executors"] == count, 120, cluster.logs)
        first = math.ceil(time.time() + 2)
        moments = range(first, first + seconds, 10)
        rhythm = {"every": "10s", "start_at": instant(first), "end_at": instant(moments[-1])}
        cluster.apply({"name": "all", "handler": "empty", "route": "broadcast", **rhythm})
        usage = Usage(cluster).watch_until(moments[-1] + 5)
        drain(cluster)
        events = [line.split() for line in simulator.log.splitlines()]
        for kind in ("offer", "start"):
            times = [
                [float(at) - due for what, at in events if what == kind and -1 < float(at) - due < 9] for due in moments
            ]
            lasts = sorted(max(each) * 1000 for each in times)
            yield (
                f"{len(moments)} broadcasts to {count:,} executors, {sum(map(len, times)):,} {kind}s: the last of each "
                f"after {lasts[0]:.0f} to {lasts[-1]:.0f} ms, median {lasts[len(lasts) // 2]:.0f}"
            )
        yield f"  {cluster.admins[0].log.count('is evicted')} evicted; {usage.per_run(count * len(moments))}"


def overload(bench, count=45_000, seconds=12):
    with bench.cluster() as cluster:
        first = math.ceil(time.time() + 7 + count / 3000)
        last = first + seconds - 1
        cluster.apply(*jobs(count, cron="* * * * * ?", start_at=instant(first), end_at=instant(last)))
        sleep_until(first)
        usage = Usage(cluster).watch_until(last + 0.5)
        token = {"Authorization": f"Bearer {cluster.env['CRONHOP_TOKEN']}"}
        metrics = http("GET", f"{cluster.env['CRONHOP_URL']}/metrics", headers=token).data.decode()
        backlog = float(re.search(r"^cronhop_backlog\S* (\S+)", metrics, re.MULTILINE)[1])
        usage.watch_until(time.time() + seconds)
        drain(cluster, 600)
        recovered = time.time() - last
        by_state = select(runs.c.state, func.sum(func.coalesce(runs.c.missed_count, 1))).group_by(runs.c.state)
        states = cluster.database().read(lambda tx: tx.pairs(by_state))
        found = lags(read_starts(cluster), first, last, int(states["succeeded"]))
        yield f"{count:,} per-second jobs for {seconds} s: {found}; {usage.per_run(len(found.milliseconds))}"
        yield f"  a backlog of {backlog:,.0f} reported, and gone {recovered:.0f} s after the last fire"
        yield f"  of {count * seconds:,} fires: {', '.join(f'{total:,} {state}' for state, total in states.items())}"
