"""An executor behind real NAT, in three network namespaces that have no way out: inside, router and outside."""

import ctypes
import secrets
import shutil
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support.programs import install_from_debian
from tests.support.proxy import Proxy
from tests.support.waiting import eventually

_OUTSIDE = "198.18.1.2"
_RULES = """
table ip gate {
  chain hide { type nat hook postrouting priority 100; oifname "wan" masquerade; }
  chain pass {
    type filter hook forward priority 0; policy drop;
    ct state established accept
    iifname "lan" ct state new accept
  }
  chain self { type filter hook input priority 0; policy drop; }
}
"""


def _run(command, **options):
    subprocess.run(command.split(), check=True, capture_output=True, text=True, **options)


def _build(stage):
    if not all(map(shutil.which, ["ip", "nft", "conntrack"])):
        install_from_debian("iproute2", "nftables", "conntrack")
    inside, router, outside = (f"cronhop-{role}-{secrets.token_hex(3)}" for role in ("inside", "router", "outside"))
    for namespace in (inside, router, outside):
        _run(f"ip netns add {namespace}")
        stage.callback(_run, f"ip netns delete {namespace}")
    for side, host, net in (("lan", inside, "198.18.0"), ("wan", outside, "198.18.1")):
        _run(f"ip -n {router} link add {side} type veth peer name eth0 netns {host}")
        for namespace, device, address in ((router, side, f"{net}.1"), (host, "eth0", f"{net}.2")):
            _run(f"ip -n {namespace} address add {address}/24 dev {device}")
            _run(f"ip -n {namespace} link set {device} up")
    _run(f"ip -n {inside} route add default via 198.18.0.1")
    _run(f"ip netns exec {router} nft -f -", input=_RULES)
    # A mapping that has expired is not picked up again in mid-stream.
    _run(f"ip netns exec {router} sysctl -w net.ipv4.ip_forward=1 net.netfilter.nf_conntrack_tcp_loose=0")
    return inside, router, outside


def _listen_in(namespace):
    def listen():
        with Path("/run/netns", namespace).open() as file:
            assert ctypes.CDLL(None).setns(file.fileno(), 0) == 0
        return socket.create_server((_OUTSIDE, 0))

    with ThreadPoolExecutor(1) as thread:  # only that thread changes its namespace
        return thread.submit(listen).result()


def behind_nat(stage):
    inside, router, outside = _build(stage)
    broker = stage.enter_context(Proxy(stage.servers.broker_url, _listen_in(outside)))
    cluster = stage.open(executor_env={"CRONHOP_BROKER_URL": broker.url}, through=["ip", "netns", "exec", inside])
    hidden = stage.executors[1].id

    def answers():
        return cluster.api("POST", f"/executors/{hidden}/ping")["answered"]

    for _ in range(2):
        run = cluster.wait_for(cluster.trigger("by-hand", executor=hidden), "running")["id"]
        eventually(lambda run=run: cluster.api("GET", f"/runs/{run}/log")["text"] == "working\n")
        stage.wait_for_a_step()
        _run(f"ip netns exec {router} conntrack --flush")
        cluster.api("POST", f"/runs/{run}/kill")
        assert cluster.wait_for(run)["state"] == "killed"
        eventually(answers)
        assert cluster.api("GET", f"/runs/{run}/log")["source"] == "executor"
        stage.wait(10)
    return stage.verdict(allowed={"killed"})
