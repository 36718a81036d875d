#!/bin/sh
# In slurm.conf: HealthCheckProgram=/etc/slurm/nodeproof/health-check.sh
# This runs beside jobs, so it only reads: `health` loads no device.
# shellcheck source-path=SCRIPTDIR
. "${0%/*}/settings.sh"
. "${0%/*}/drain.sh"

test_node "$HEALTH_SECONDS" health
