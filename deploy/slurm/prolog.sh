#!/bin/sh
# In slurm.conf: Prolog=/etc/slurm/nodeproof/prolog.sh
# Tests the host and the job's GPUs. On a fault it drains the node, and the job does not start here.
# shellcheck source-path=SCRIPTDIR
set -f
. "${0%/*}/settings.sh"
. "${0%/*}/drain.sh"
. "${0%/*}/cards.sh"

# Other cards may be running other jobs, so a guess could fill their memory.
if ! find_job_cards; then
    uuids=
    warning="testing no GPU, since the cards of job ${SLURM_JOB_ID:-} are not known: $doubt"
    echo "nodeproof: $warning" >&2
    # Slurm keeps nothing that a prolog prints, unless the prolog fails.
    "${LOGGER:-logger}" -t nodeproof "$warning" 2>/dev/null
fi

# HIP obeys CUDA's variable too, and would apply it on top of its own.
unset CUDA_VISIBLE_DEVICES ROCR_VISIBLE_DEVICES HIP_VISIBLE_DEVICES GPU_DEVICE_ORDINAL
unset NODEPROOF_DEVICES
if [ -z "$uuids" ]; then
    export CUDA_VISIBLE_DEVICES='' NODEPROOF_DEVICES=host
elif [ "$vendor" = amd ]; then
    export ROCR_VISIBLE_DEVICES="$uuids" NODEPROOF_DEVICES=hip,host
else
    export CUDA_VISIBLE_DEVICES="$uuids" CUDA_DEVICE_ORDER=PCI_BUS_ID
fi

# shellcheck disable=SC2086
test_node "$PROLOG_SECONDS" $PROLOG_COMMAND
