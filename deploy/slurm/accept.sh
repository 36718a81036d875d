#!/bin/sh
#SBATCH --job-name=nodeproof
#SBATCH --output=nodeproof-%j.log
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --time=30
#SBATCH --no-kill
#SBATCH --no-requeue
#
# Accepts a partition: `check` on each node, `comm` across them, then `fleet` and its page.
#
#   accept.sh PARTITION [SBATCH FLAG...]     every node of a partition
#   sbatch -w 'node[01-16]' accept.sh        these nodes
#
# It drains nothing, and exits as nodeproof does. Its settings come from the environment.
set -fu

: "${NODEPROOF:=nodeproof}"                  # the command, as every node finds it
: "${ACCEPT_CHECK:=--level standard}"        # flags of check
: "${ACCEPT_COMM:=}"                         # flags of both comm tests
: "${ACCEPT_MPI:=}"                          # srun's --mpi, if not the site's default
: "${ACCEPT_COMM_MINUTES:=10}"               # for each comm test across nodes

refuse() {
    echo "accept.sh: $*" >&2
    exit 2
}

# Nodes that cannot take a job would hold it in the queue for good. They are left out, but still
# expected, so that the verdict names them.
submit() {
    partition=$1
    shift
    states=$(sinfo --noheader --Node --partition="$partition" --format='%N %T') || exit 2
    usable=$(echo "$states" |
        awk '$2 ~ /^(idle|mixed|allocated|completing|planned|reserved)[-+~#]?$/ { print $1 }' |
        sort -u)
    [ -n "$usable" ] || refuse "no node of partition '$partition' can take a job"
    ACCEPT_EXPECT=$(sinfo --noheader --partition="$partition" --format=%N | paste -sd, -)
    export ACCEPT_EXPECT
    nodes=$(scontrol show hostlistsorted "$(echo "$usable" | paste -sd, -)") || exit 2
    exec sbatch --partition="$partition" --nodelist="$nodes" \
        --nodes="$(echo "$usable" | grep -c .)" "$@" "$0"
}

command -v "$NODEPROOF" >/dev/null || refuse "'$NODEPROOF' is not found; set NODEPROOF to its path"
case ${1:-} in
    -*) refuse "usage: accept.sh PARTITION [SBATCH FLAG...]" ;;
    ?*) submit "$@" ;;
esac
[ -n "${SLURM_JOB_ID:-}" ] || refuse "name a partition, or start this with sbatch"

# Every node must see this folder. It must be new, or an old pass could stand in for a dead node.
out=${ACCEPT_OUT:-$PWD/nodeproof-$SLURM_JOB_ID}
mkdir "$out" || refuse "ACCEPT_OUT must name a new folder"
mkdir "$out/nodes" "$out/comm" || exit 2
count=$SLURM_JOB_NUM_NODES
gpus=${SLURM_GPUS_ON_NODE:-0}
trouble=

# on_each_node TASKS SRUN_FLAG... COMMAND... One node's failure must not cut the others short.
on_each_node() {
    tasks=$1
    shift
    srun --nodes="$count" --ntasks="$((count * tasks))" --ntasks-per-node="$tasks" --whole \
        --kill-on-bad-exit=0 --wait=0 --no-kill --label "$@"
}

echo "== check"
# shellcheck disable=SC2086
on_each_node 1 --mpi=none --cpu-bind=none \
    "$NODEPROOF" check $ACCEPT_CHECK --quiet --json "$out/nodes/{host}.json" || trouble=check
# `fleet` names an empty file, so that its page too shows that a test never ran.
[ -n "$(ls "$out/nodes")" ] || : >"$out/nodes/check.json"

# A rank for each GPU, if there are GPUs to join; otherwise a rank for each node.
if [ "$((count * gpus))" -gt 1 ]; then backend=nccl ranks=$gpus; else backend=mpi ranks=1; fi
# nodeproof refuses a flag with two values, so ours gives way to the site's.
backend="--backend $backend"
case $ACCEPT_COMM in *--backend*) backend= ;; esac
for test in pairs collectives; do
    echo "== comm $test"
    # shellcheck disable=SC2086
    set -- "$NODEPROOF" comm "$test" $backend $ACCEPT_COMM --json "$out/comm/$test.json"
    if [ "$count" -gt 1 ]; then
        on_each_node "$ranks" ${ACCEPT_MPI:+"--mpi=$ACCEPT_MPI"} --time="$ACCEPT_COMM_MINUTES" "$@"
    else
        "$@" --ranks "$((ranks > 2 ? ranks : 2))"
    fi || trouble="comm $test"
    [ -e "$out/comm/$test.json" ] || : >"$out/comm/$test.json"
done

echo "== fleet"
"$NODEPROOF" fleet "$out/nodes" "$out/comm" --expect "${ACCEPT_EXPECT:-$SLURM_JOB_NODELIST}" \
    --json "$out/fleet.json" --html "$out/fleet.html"
status=$?
[ -e "$out/fleet.html" ] && echo "The page is $out/fleet.html"
if [ "$status" -eq 0 ] && [ -n "$trouble" ]; then
    echo "INCOMPLETE: the reports show no fault, but the step '$trouble' did not end well"
    exit 3
fi
exit "$status"
