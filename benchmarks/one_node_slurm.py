"""The scripts of deploy/slurm on a real Slurm of one node.

Needs root, iproute2, slurm-wlm and munge. It runs in namespaces of its own: the only network there
is loopback, and no daemon can outlive it. Its files are in a temporary folder.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from harness import Table

NODE = "node1"
SCRIPTS = Path(__file__).resolve().parents[1] / "deploy" / "slurm"
NAMESPACES = ["--net", "--uts", "--pid", "--mount-proc", "--kill-child"]
SLURM_CONF = """\
ClusterName=trial
SlurmctldHost={node}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SlurmdParameters=config_overrides
Prolog={folder}/scripts/prolog.sh
HealthCheckProgram={folder}/scripts/health-check.sh
HealthCheckInterval=10
NodeName={node} NodeAddr=127.0.0.1 CPUs={cpus} RealMemory=4096
PartitionName=trial Nodes={node} Default=YES
"""
LOST_GPU = "NVRM: Xid (PCI:0000:3b:00): 79, pid=1, GPU has fallen off the bus.\n"


def output(*words):
    return subprocess.run(words, text=True, capture_output=True, timeout=60).stdout.strip()


def node_field(field):
    return output("sinfo", "--noheader", f"--nodes={NODE}", f"--format=%{field}")


def comes_true(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.3)
    return True


def configure(folder, more=""):
    """The site's settings, and a nodeproof that runs this Python with no help from the shell."""
    search_path = os.environ.get("PYTHONPATH", "")
    command = folder / "nodeproof"
    start = f"PYTHONPATH='{search_path}' exec '{sys.executable}' -m nodeproof"
    (folder / "next").write_text(f'#!/bin/sh\n{more}\n{start} "$@"\n')
    (folder / "next").chmod(0o755)
    (folder / "next").replace(command)
    return command


def install(folder):
    shutil.copytree(SCRIPTS, folder / "scripts")
    with (folder / "scripts" / "settings.sh").open("a") as settings:
        settings.write(f"NODEPROOF={configure(folder)}\nNODEPROOF_CACHE_DIR={folder}/cache\n")
        settings.write(f"SCONTROL={shutil.which('scontrol')}\n")
        settings.write(f"export SLURM_CONF={folder}/slurm.conf\n")
    conf = SLURM_CONF.format(node=NODE, folder=folder, cpus=os.cpu_count())
    (folder / "slurm.conf").write_text(conf)
    # No plugin here uses cgroups, and this one, unlike v2, does nothing until it is used.
    (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    (folder / "munge.key").touch(0o600)
    (folder / "munge.key").write_bytes(os.urandom(128))
    os.environ["SLURM_CONF"] = str(folder / "slurm.conf")


def start(stack, folder):
    def daemon(name, *flags):
        log = stack.enter_context((folder / f"{name}.log").open("w"))
        process = subprocess.Popen([name, *flags], stdout=log, stderr=log)
        stack.callback(process.wait, 30)
        stack.callback(process.terminate)

    subprocess.check_call(["hostname", NODE])
    subprocess.check_call(["ip", "link", "set", "lo", "up"])
    # With 127.0.0.1 alone, the resolver holds that there is no IPv4.
    subprocess.check_call(["ip", "address", "add", "127.0.0.2/8", "dev", "lo"])
    files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
    daemon("munged", "--foreground", f"--socket={folder}/munge.socket", *files)
    comes_true((folder / "munge.socket").exists, 10)
    daemon("slurmctld", "-D")
    daemon("slurmd", "-D")
    if not comes_true(lambda: node_field("T") == "idle", 20):
        logs = (log.read_text() for log in folder.glob("*.log"))
        sys.exit("\n".join(["Slurm did not start:", *logs]))


def accept(table, folder):
    settings = {"NODEPROOF": str(folder / "nodeproof"), "ACCEPT_OUT": str(folder / "out")}
    settings |= {"ACCEPT_CHECK": "--level quick", "ACCEPT_COMM": "--size 1MiB"}
    settings |= {"NODEPROOF_CACHE_DIR": str(folder / "cache")}
    command = [folder / "scripts" / "accept.sh", "trial", "--wait", "--quiet"]
    started = time.monotonic()
    done = subprocess.run(command, env=os.environ | settings, cwd=folder, timeout=240)
    for log in folder.glob("nodeproof-*.log"):
        print(*(f"    {line}" for line in log.read_text().splitlines()), sep="\n")
    table.row("accept.sh, with its prolog", time.monotonic() - started, "s")
    table.row("its exit code", done.returncode, most=0)
    result = folder / "out" / "fleet.json"
    nodes = json.loads(result.read_text())["nodes"] if result.exists() else []
    fit = [node["name"] for node in nodes if node["verdict"] in ("pass", "warn")]
    table.row("the fleet's verdict has the node as fit", fit == [NODE], least=1)
    table.row("the page is written", result.with_suffix(".html").exists(), least=1)
    table.row("the sound node is not drained", node_field("E") == "none", least=1)


def drained_for(code):
    comes_true(lambda: node_field("T") == "drained")
    print(f"    {node_field('T')}: {node_field('E')}")
    return node_field("T") == "drained" and node_field("E").startswith(f"nodeproof: {code}")


def plant_faults(table, folder):
    configure(folder, '[ "$1" = check ] && set -- memtest --size 64MiB --inject 1 --quiet')
    job = output("sbatch", "--parsable", f"--chdir={folder}", "--wrap=touch ran")
    table.row("a flipped bit in the prolog drains it", drained_for("memory.mismatch"), least=1)
    table.row("the job ran on it", (folder / "ran").exists(), most=0)
    output("scancel", job)

    (folder / "dmesg.txt").write_text(LOST_GPU)
    configure(folder, f'set -- "$@" --kernel-log {folder}/dmesg.txt; touch {folder}/checked')
    for _ in range(2):  # The second health check shows that the first has ended.
        comes_true((folder / "checked").exists)
        (folder / "checked").unlink()
    table.row("a later fault leaves that reason", drained_for("memory.mismatch"), least=1)
    output("scontrol", "update", f"NodeName={NODE}", "State=RESUME")
    table.row("once resumed, an Xid in the health check drains it", drained_for(""), least=1)


def main():
    if os.geteuid() or not all(map(shutil.which, ("slurmctld", "slurmd", "munged", "ip"))):
        sys.exit("This needs root, iproute2, slurm-wlm and munge.")
    if sys.argv[1:] != ["--inside"] or os.getpid() != 1:
        os.execvp("unshare", ["unshare", *NAMESPACES, sys.executable, __file__, "--inside"])
    table = Table(f"deploy/slurm on {output('slurmd', '-V')}, one node")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        # munged wants every user to be able to reach its socket.
        folder.chmod(0o755)
        install(folder)
        start(stack, folder)
        accept(table, folder)
        plant_faults(table, folder)
    table.finish()


if __name__ == "__main__":
    main()
