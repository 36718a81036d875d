# shellcheck shell=sh disable=SC2034
# The site's settings for prolog.sh and health-check.sh. Both run as root, so only root may be able
# to write to this folder, to the installation and to the cache.

# Slurm gives these scripts no search path, and perhaps no home.
export PATH=/usr/local/bin:/usr/bin:/bin
export NODEPROOF_CACHE_DIR=/var/cache/nodeproof
NODEPROOF=/opt/nodeproof/bin/nodeproof
SCONTROL=/usr/bin/scontrol
# The prolog asks `slurmd -G` which cards are the job's. If it cannot tell, it says so in syslog.
SLURMD=/usr/sbin/slurmd
LOGGER=/usr/bin/logger

# A limits file, or nothing. If it is set, PROLOG_COMMAND must have no --limits of its own.
LIMITS=
# Whether a node that could not be tested, or not in time, is drained too: yes or no.
DRAIN_INCOMPLETE=no

PROLOG_COMMAND="check --level quick"
# With 10 s more for `slurmd -G` and 5 s for the kill, keep this under PrologEpilogTimeout.
PROLOG_SECONDS=30
# Slurm kills a health check after 60 s, and the drain needs time too.
HEALTH_SECONDS=30
