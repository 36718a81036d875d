#!/bin/sh
# In slurm.conf: Prolog=/etc/slurm/nodeproof/prolog.sh
# Tests the host and the job's GPUs. On a fault it drains the node, and the job does not start here.
# shellcheck source-path=SCRIPTDIR
set -f
. "${0%/*}/settings.sh"
. "${0%/*}/drain.sh"

# Other cards may be running other jobs. HIP obeys CUDA's variable too, and would apply its own on
# top of it. Slurm names MIG slices by UUID, and numbers whole cards in the order of the bus.
unset ROCR_VISIBLE_DEVICES HIP_VISIBLE_DEVICES GPU_DEVICE_ORDINAL NODEPROOF_DEVICES
case ${CUDA_VISIBLE_DEVICES:-} in
    MIG-* | GPU-*) ;;
    *) CUDA_VISIBLE_DEVICES=${SLURM_JOB_GPUS:-} ;;
esac
export CUDA_VISIBLE_DEVICES CUDA_DEVICE_ORDER=PCI_BUS_ID
[ -n "$CUDA_VISIBLE_DEVICES" ] || export NODEPROOF_DEVICES=host

# shellcheck disable=SC2086
test_node "$PROLOG_SECONDS" $PROLOG_COMMAND
