"""The scripts of deploy/slurm, and NCCL's control channel, on a real Slurm on one machine.

One node runs the real nodeproof. Four more run a stand-in that notes what it was given, and three
of those have made-up GPU device files.

Needs root, iproute2, slurm-wlm and munge. It runs in namespaces of its own: the only network there
is loopback, and no daemon can outlive it. Its files are in a temporary folder. Where there is a
`devices` cgroup of version 1, Slurm constrains devices too, in a group that is removed at the end.
"""

import json
import os
import re
import shutil
import stat
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from harness import Table

NODE = "node1"
ROOT = Path(__file__).resolve().parents[1]
SCRIPTS = ROOT / "deploy" / "slurm"
NAMESPACES = ["--net", "--uts", "--pid", "--cgroup", "--mount-proc", "--kill-child"]
DEVICES = Path("/sys/fs/cgroup/devices")
CONSTRAINS = (DEVICES / "devices.allow").exists()
# The minor numbers of each node's GPUs, in the order of gres.conf. gpu1 is in the order of its
# files, as without AutoDetect. gpu2 is in bus order, as with AutoDetect=nvml, and lacks two cards.
GPUS = {"gpu1": [0, 1, 2, 3], "gpu2": [2, 0], "gpu3": [0, 1], "none1": []}
BUS_ORDER = [2, 3, 0, 1]
OTHER_JOBS = {
    "gpu2,gpu3": "two like nodes",
    "gpu2,none1": "one type of GPU, and a node with none",
    "gpu1,none1": "two types in a node, and a node with none",
    "gpu1": "a single node",
}
# Linux keeps this for local use, so no driver answers.
MAJOR = 60
SLURM_CONF = """\
ClusterName=trial
SlurmctldHost={node}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd-%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin={task_plugin}
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
GresTypes=gpu
MpiDefault=none
MailProg=/bin/true
SlurmdParameters=config_overrides
Prolog={folder}/scripts/prolog.sh
HealthCheckProgram={folder}/scripts/health-check.sh
HealthCheckInterval=10
NodeName={node} NodeAddr=127.0.0.1 CPUs={cpus} RealMemory=4096
PartitionName=trial Nodes={node} Default=YES
NodeName=gpu1 NodeAddr=127.0.0.1 Port=17001 CPUs=4 RealMemory=4096 Gres=gpu:big:3,gpu:small:1
NodeName=gpu2 NodeAddr=127.0.0.1 Port=17002 CPUs=4 RealMemory=4096 Gres=gpu:big:2
NodeName=gpu3 NodeAddr=127.0.0.1 Port=17003 CPUs=4 RealMemory=4096 Gres=gpu:big:2
NodeName=none1 NodeAddr=127.0.0.1 Port=17004 CPUs=4 RealMemory=4096
PartitionName=mixed Nodes=gpu[1-3],none1
"""
GRES_CONF = """\
NodeName=gpu1 Name=gpu Type=big File={folder}/dev/nvidia[0-2]
NodeName=gpu1 Name=gpu Type=small File={folder}/dev/nvidia3
NodeName=gpu2 Name=gpu Type=big File={folder}/dev/nvidia2
NodeName=gpu2 Name=gpu Type=big File={folder}/dev/nvidia0
NodeName=gpu3 Name=gpu Type=big File={folder}/dev/nvidia[0-1]
"""
# Notes the GPUs that Slurm names, and the device files that the kernel lets it open.
STAND_IN = """\
#!{python} -S
import errno, json, os, sys

def opens(minor):
    try:
        os.close(os.open(f"{folder}/dev/nvidia{{minor}}", os.O_RDONLY))
    except OSError as error:
        return error.errno != errno.EPERM

node = os.uname().nodename
seen = dict(node=node, words=sys.argv[1:], visible=os.environ.get("CUDA_VISIBLE_DEVICES", ""))
seen["opens"] = [minor for minor in {gpus}[node] if opens(minor)]
seen["is_prolog"] = os.environ.get("SLURM_SCRIPT_CONTEXT") == "prolog_slurmd"
with open("{folder}/seen", "a") as log:
    log.write(json.dumps(seen) + "\\n")
print("pass")
"""
LOST_GPU = "NVRM: Xid (PCI:0000:3b:00): 79, pid=1, GPU has fallen off the bus.\n"


def output(*words):
    return subprocess.run(words, text=True, capture_output=True, timeout=60).stdout.strip()


def node_field(field, node=NODE):
    return output("sinfo", "--noheader", "--Node", f"--nodes={node}", f"--format=%{field}")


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


def make_up_gpus(folder):
    """The mounts are this namespace's alone."""
    (folder / "dev").mkdir()
    subprocess.check_call(["mount", "-t", "tmpfs", "none", "/proc/driver"])
    for bus, minor in enumerate(BUS_ORDER):
        os.mknod(folder / "dev" / f"nvidia{minor}", stat.S_IFCHR | 0o666, os.makedev(MAJOR, minor))
        card = Path(f"/proc/driver/nvidia/gpus/0000:0{bus}:00.0")
        card.mkdir(parents=True)
        (card / "information").write_text(f"GPU UUID: \t GPU-{minor}\nDevice Minor: \t {minor}\n")
    (folder / "gres.conf").write_text(GRES_CONF.format(folder=folder))
    (folder / "stand-in").write_text(
        STAND_IN.format(python=sys.executable, folder=folder, gpus=GPUS)
    )
    (folder / "stand-in").chmod(0o755)
    (folder / "hosts").write_text(f"127.0.0.1 localhost {NODE} {' '.join(GPUS)}\n")
    subprocess.check_call(["mount", "--bind", folder / "hosts", "/etc/hosts"])
    if CONSTRAINS:
        # Mounted afresh, the hierarchy starts at our own group. Slurm sees no other.
        subprocess.check_call(["mount", "-t", "tmpfs", "none", DEVICES.parent])
        DEVICES.mkdir()
        subprocess.check_call(["mount", "-t", "cgroup", "-o", "devices", "none", DEVICES])


def install(folder):
    shutil.copytree(SCRIPTS, folder / "scripts")
    with (folder / "scripts" / "settings.sh").open("a") as settings:
        settings.write(f"NODEPROOF={configure(folder)}\nNODEPROOF_CACHE_DIR={folder}/cache\n")
        settings.write(f"SCONTROL={shutil.which('scontrol')}\n")
        settings.write(f"export SLURM_CONF={folder}/slurm.conf\nLOGGER=true\n")
        settings.write(f'[ "$SLURMD_NODENAME" = {NODE} ] || NODEPROOF={folder}/stand-in\n')
    plugin = "task/cgroup" if CONSTRAINS else "task/none"
    conf = SLURM_CONF.format(node=NODE, folder=folder, cpus=os.cpu_count(), task_plugin=plugin)
    (folder / "slurm.conf").write_text(conf)
    # This plugin, unlike v2, does nothing until it is used.
    (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\nConstrainDevices=yes\n")
    (folder / "munge.key").touch(0o600)
    (folder / "munge.key").write_bytes(os.urandom(128))
    os.environ["SLURM_CONF"] = str(folder / "slurm.conf")


def start(stack, folder):
    def daemon(name, *flags):
        log = stack.enter_context((folder / f"{name}.log").open("a"))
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
    for node in GPUS:
        daemon("unshare", "--uts", "sh", "-c", f"hostname {node} && exec slurmd -D")
    if not comes_true(lambda: all(node_field("T", node) == "idle" for node in (NODE, *GPUS)), 20):
        logs = (log.read_text() for log in folder.glob("*.log"))
        sys.exit("\n".join(["Slurm did not start:", *logs]))


def show_logs(folder):
    for log in folder.glob("nodeproof-*.log"):
        print(*(f"    {line}" for line in log.read_text().splitlines()), sep="\n")
        log.unlink()


def accept(table, folder):
    settings = {"NODEPROOF": str(folder / "nodeproof"), "ACCEPT_OUT": str(folder / "out")}
    settings |= {"ACCEPT_CHECK": "--level quick", "ACCEPT_COMM": "--size 1MiB"}
    settings |= {"NODEPROOF_CACHE_DIR": str(folder / "cache")}
    command = [folder / "scripts" / "accept.sh", "trial", "--wait", "--quiet"]
    started = time.monotonic()
    done = subprocess.run(command, env=os.environ | settings, cwd=folder, timeout=240)
    show_logs(folder)
    table.row(
        "a node with the real nodeproof: accept.sh, with its prolog",
        time.monotonic() - started,
        "s",
    )
    table.row("its exit code", done.returncode, most=0)
    result = folder / "out" / "fleet.json"
    nodes = json.loads(result.read_text())["nodes"] if result.exists() else []
    fit = [node["name"] for node in nodes if node["verdict"] in ("pass", "warn")]
    table.row("the fleet's verdict has the node as fit", fit == [NODE], least=1)
    table.row("the page is written", result.with_suffix(".html").exists(), least=1)
    table.row("the sound node is not drained", node_field("E") == "none", least=1)


def seen_during(folder, *command, **settings):
    """What the stand-in noted while this command ran."""
    (folder / "seen").write_text("")
    env = os.environ | {"NODEPROOF": str(folder / "stand-in")} | settings
    subprocess.run(command, env=env, cwd=folder, timeout=120)
    show_logs(folder)
    return [json.loads(line) for line in (folder / "seen").read_text().splitlines()]


def gpus_given(seen):
    return min(len(seen["opens"]), len(seen["visible"].split(",")) if seen["visible"] else 0)


def steps_get_every_gpu(table, folder):
    def tasks(seen, word):
        return [one for one in seen if word in one["words"] and not one["is_prolog"]]

    def with_all(tasks):
        return sum(gpus_given(one) == len(GPUS[one["node"]]) for one in tasks)

    total, script = sum(map(len, GPUS.values())), folder / "scripts" / "accept.sh"
    job = ("sbatch", "--wait", "--quiet", "--partition=mixed")
    plain = f"--wrap=srun --whole --ntasks-per-node=1 {folder}/stand-in check"
    seen = tasks(seen_during(folder, *job, "--exclusive", "--nodes=4", plain), "check")
    table.row(
        "nodes with 4, 2, 2 and 0 GPUs: tasks of a plain `srun` in an exclusive job",
        len(seen),
        least=4,
    )
    table.row("the GPUs that those get", sum(map(gpus_given, seen)))
    if CONSTRAINS:
        table.row("the device files that those can open", sum(len(one["opens"]) for one in seen))

    seen = seen_during(folder, script, "mixed", "--wait", "--quiet")
    checks = tasks(seen, "check")
    table.row("accept.sh: nodes that run `check`", len(checks), least=4, most=4)
    table.row("the GPUs that those get", sum(map(gpus_given, checks)), least=total, most=total)
    ranks = [one for one in tasks(seen, "pairs") if "nccl" in one["words"]]
    placed = sorted(one["node"] for one in ranks) == [node for node in GPUS for _ in GPUS[node]]
    table.row("NCCL has a rank for each GPU", placed, least=1)
    table.row("its ranks that get every GPU of their node", with_all(ranks), least=total)
    table.row("MPI's ranks, one for each node", len(tasks(seen, "pairs")) - len(ranks), least=4)

    for nodes, what in OTHER_JOBS.items():
        seen = seen_during(folder, *job, f"--nodelist={nodes}", script)
        counts = [len(GPUS[node]) for node in nodes.split(",")]
        # A check for each node, and two tests. A single node starts its ranks by itself.
        due = len(counts) + 2 * (sum(counts) if len(counts) > 1 else 1)
        steps = tasks(seen, "check") + tasks(seen, "nccl")
        table.row(f"{what}: tasks that get every GPU", with_all(steps), least=due, most=due)


def prolog_picks_the_card(table, folder):
    """Each job holds its card until the last has started, so that every card gets a turn."""
    right = by_bus = 0
    for node, minors in GPUS.items():
        for minor in minors:
            (folder / "seen").write_text("")
            hold = f"--wrap={folder}/stand-in job; exec sleep 100"
            place = ("--partition=mixed", f"--nodelist={node}", "--gres=gpu:1", "--mem=1")
            output("sbatch", *place, f"--chdir={folder}", hold)
            comes_true(lambda: '["job"]' in (folder / "seen").read_text())
            seen = [json.loads(line) for line in (folder / "seen").read_text().splitlines()]
            (prolog,) = (one for one in seen if one["is_prolog"])
            (job,) = (one for one in seen if one["words"] == ["job"])
            # With no cgroup to say which file is the job's, it is the next in Slurm's order.
            (own,) = job["opens"] if CONSTRAINS else [minor]
            right += prolog["visible"] == f"GPU-{own}"
            by_bus += BUS_ORDER[minors.index(own)] == own
    output("scancel", "--partition=mixed")
    table.row("of 8 jobs with one GPU, those whose prolog tests that card", right, least=8)
    table.row("those for which Slurm's number, taken as bus order, is that card", by_bus)


def ranks_meet_over_tcp(table, folder):
    """The real command, with no mpi4py. A stand-in for NCCL sends its data over the channel."""
    sys.path.insert(0, str(ROOT / "tests"))
    from support.faults import Planter
    from support.faults.comm import relay_for_nccl
    from support.faults.process import not_installed
    from support.paths import SITE

    env = os.environ | Planter(folder / "faults")(relay_for_nccl(), not_installed("mpi4py"))
    env |= {"PYTHONPATH": f"{SITE}:{env.get('PYTHONPATH', '')}", "HOME": str(folder)}
    env |= {"NODEPROOF_CACHE_DIR": str(folder / "cache")}
    report, three = folder / "comm.json", "--nodelist=gpu1,gpu2,none1"
    command = [
        sys.executable,
        "-m",
        "nodeproof",
        "comm",
        "collectives",
        "--backend=nccl",
        "--quiet",
    ]
    command += ["--device=host", "--size=64,64KiB", "--samples=2", f"--json={report}"]

    def srun(*words):
        report.unlink(missing_ok=True)
        flags = ["--partition=mixed", "--mpi=none", "--mem=1", "--quiet"]
        done = subprocess.run(["srun", *flags, *words], env=env, timeout=120)
        return done.returncode, json.loads(report.read_text())["results"][0]

    code, result = srun(three, "--ntasks=6", "--ntasks-per-node=2", *command)
    hosts = [rank["host"] for rank in result["evidence"]["ranks"]]
    table.row("srun with no MPI: ranks that meet over TCP", len(hosts), least=6)
    table.row("their nodes", len(set(hosts)), least=3)
    table.row("the exit code", code, most=0)
    (folder / "order").write_text("none1\ngpu1\ngpu2\n")
    code, result = srun(f"--nodelist={folder}/order", "--distribution=arbitrary", "-n3", *command)
    is_last = result["evidence"]["ranks"][0]["host"] == "none1"
    table.row("they also meet with rank 0 on the last node", is_last and code == 0, least=1)
    absent = ["sh", "-c", '[ "$SLURM_PROCID" = 2 ] || exec "$@"', "-"]
    code, result = srun(three, "--ntasks=3", *absent, *command, "--timeout=8")
    is_named = any("waiting for rank 2 on none1" in one["message"] for one in result["findings"])
    table.row("a rank that never starts is named, with its node", is_named and code == 3, least=1)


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


def run_inside():
    """Slurm makes its cgroups below ours, and the kernel would keep them."""
    command = ["unshare", *NAMESPACES, sys.executable, __file__, "--inside"]
    if not CONSTRAINS:
        return subprocess.call(command)
    own = re.search(r":devices:/(.*)", Path("/proc/self/cgroup").read_text())[1]
    group = Path(tempfile.mkdtemp(prefix="nodeproof-", dir=DEVICES / own))
    try:
        return subprocess.call(
            ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', group, *command]
        )
    finally:
        comes_true(lambda: not any(tasks.read_text() for tasks in group.rglob("tasks")), 10)
        for below, _, _ in os.walk(group, topdown=False):
            Path(below).rmdir()


def main():
    if os.geteuid() or not all(map(shutil.which, ("slurmctld", "slurmd", "munged", "ip"))):
        sys.exit("This needs root, iproute2, slurm-wlm and munge.")
    if sys.argv[1:] != ["--inside"] or os.getpid() != 1:
        sys.exit(run_inside())
    constrained = "ConstrainDevices=yes" if CONSTRAINS else "no cgroups"
    table = Table(f"deploy/slurm on {output('slurmd', '-V')}, {constrained}")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        # munged wants every user to be able to reach its socket.
        folder.chmod(0o755)
        make_up_gpus(folder)
        install(folder)
        start(stack, folder)
        steps_get_every_gpu(table, folder)
        prolog_picks_the_card(table, folder)
        ranks_meet_over_tcp(table, folder)
        # Or the real nodeproof would find a driver with no cards.
        subprocess.check_call(["umount", "/proc/driver"])
        accept(table, folder)
        plant_faults(table, folder)
    table.finish()


if __name__ == "__main__":
    main()
