"""Executors come and go under load, and nothing may grow."""

import time

import psutil

from tests.support.servers import PrivateRabbitMQ


def _gauges(processes, broker):
    family = [member for process in processes for member in process.family()]
    queues = [line.split() for line in broker.control("list_queues", "--silent", "name", "messages").splitlines()]
    return {
        "MB": round(sum(each.memory_info().rss for each in family) / 2**20),
        "threads": sum(each.num_threads() for each in family),
        "descriptors": sum(map(psutil.Process.num_fds, family)),
        "queues": len(queues),
        "messages": sum(int(messages) for _, messages in queues),
    }


def soak(stage, seconds=1200):
    """The gauges are of both admins and the executor that stays, after a quarter of the time and at its end."""
    broker = stage.enter_context(PrivateRabbitMQ())
    cluster = stage.open(broker_url=broker.url)
    began, samples = time.time(), []
    for share in (0.25, 1):
        while time.time() < began + share * seconds:
            stage.wait(5, 15)
            if stage.dice.random() < 0.3:
                stage.harmed.add(stage.executors[1].pid)
                stage.executors[1].kill()
            else:
                stage.executors[1].terminate()
            stage.executors[1] = cluster.start_executor()
        stage.wait(3)
        samples.append(_gauges([*stage.admins, stage.executors[0]], broker))
    early, late = samples
    stage.notes.append(", ".join(f"{gauge} {early[gauge]} → {late[gauge]}" for gauge in early))
    slack = {"MB": 0.05 * early["MB"], "threads": 5, "descriptors": 10, "queues": 0, "messages": 20}
    assert all(late[gauge] <= early[gauge] + slack[gauge] for gauge in early), stage.notes
    return stage.verdict(allowed={"lost"})
