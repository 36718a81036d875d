#!/bin/sh
# A quick stress test of one GPU's memory, or of every GPU's. Exits 0 only if it is sound.
# Usage: sanity_check.sh [GPU]

if [ $# -gt 1 ]; then
    echo "usage: sanity_check.sh [GPU]" >&2
    exit 2
fi

# Beside this script, beside the file that it is a link to, or else on the PATH.
PATH="$(dirname "$0"):$(dirname "$(readlink -f "$0")"):$PATH"
exec cuda_memtest --stress --num_passes 1 --num_iterations 100 ${1+--device "$1"}
