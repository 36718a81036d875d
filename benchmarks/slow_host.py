"""`comm pairs` across network namespaces as hosts, with and without one slowed link.

Needs root, iproute2 and Open MPI. It touches only the namespaces that it makes, and removes them.
"""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from harness import Table
from nodeproof.system import launchers

PREFIX = f"np{os.getpid()}"
HOSTS = [f"{PREFIX}-node{number}" for number in range(1, 6)]
SWITCH = f"{PREFIX}-switch"
SUBNET = "10.199.0"
# Stands in for ssh. Each host gets its own name and temporary folder.
REMOTE_SHELL = """#!/bin/sh
while [ "${1#-}" != "$1" ]; do shift; done
host=$1; shift
export TMPDIR="$(dirname "$0")/$host"
mkdir -p "$TMPDIR"
exec ip netns exec "$host" unshare --uts sh -c "hostname $host; $*"
"""


def inside(namespace, words):
    subprocess.check_call(["ip", "netns", "exec", namespace, *words.split()])


def wire(stack):
    for namespace in (SWITCH, *HOSTS):
        subprocess.check_call(["ip", "netns", "add", namespace])
        stack.callback(subprocess.call, ["ip", "netns", "delete", namespace])
        inside(namespace, "ip link set lo up")
    inside(SWITCH, "ip link add name fabric up type bridge")
    for number, host in enumerate(HOSTS, start=1):
        inside(SWITCH, f"ip link add port{number} type veth peer name eth0 netns {host}")
        inside(SWITCH, f"ip link set port{number} master fabric up")
        inside(host, f"ip address add {SUBNET}.{number}/24 dev eth0")
        inside(host, "ip link set eth0 up")


def named_hosts(shell):
    launcher = [launchers.mpiexec(), "--host", ",".join(HOSTS), "-n", str(len(HOSTS))]
    launcher += ["--prtemca", "plm_ssh_agent", str(shell), "--bind-to", "none"]
    launcher += ["--mca", "pml", "ob1", "--mca", "btl", "self,tcp"]
    command = [*launcher, sys.executable, "-m", "nodeproof", "comm", "pairs", "--json", "-"]
    environment = launchers.local_environment(len(HOSTS))
    report = json.loads(subprocess.check_output([shell, HOSTS[0], *command], env=environment))
    (result,) = report["results"]
    assert {rank["host"] for rank in result["evidence"]["ranks"]} == set(HOSTS)
    slow = [finding for finding in result["findings"] if finding["code"] == "comm.slow"]
    print(*(f"    {finding['message']}" for finding in slow), sep="\n", end="\n" * bool(slow))
    return [host for finding in slow for host in finding["hosts"]]


def main():
    table = Table(f"comm pairs on {len(HOSTS)} namespaces, over TCP")
    with ExitStack() as stack:
        shell = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "remote-shell"
        shell.write_text(REMOTE_SHELL)
        shell.chmod(0o755)
        wire(stack)
        table.row("hosts named with no link slowed", len(named_hosts(shell)), most=0)
        inside(HOSTS[3], "tc qdisc add dev eth0 root tbf rate 200mbit burst 256k latency 50ms")
        named = named_hosts(shell)
        table.row("the slowed host is named", named.count(HOSTS[3]), least=1)
        table.row("other hosts named", len(named) - named.count(HOSTS[3]), most=0)
    table.finish()


if __name__ == "__main__":
    main()
