# shellcheck shell=sh
# What prolog.sh and health-check.sh share: run nodeproof, and drain the node if it says so.

# drain REASON. A reason that is already there, whoever gave it, stays.
drain() {
    node=${SLURMD_NODENAME:-$(uname -n | cut -d. -f1)}
    reason=$(printf 'nodeproof: %s' "$1" | LC_ALL=C tr -c 'A-Za-z0-9 .:_-' '?' | cut -c1-120)
    echo "$reason" >&2
    state=$("$SCONTROL" show node "$node") || return
    if ! printf '%s\n' "$state" | grep -Eq '^ *(Reason=|State=[^ ]*(DRAIN|DOWN|FAIL))'; then
        "$SCONTROL" update "NodeName=$node" State=DRAIN "Reason=$reason"
    fi
}

# test_node SECONDS ARGUMENT... Returns 1 if the node must take no work.
test_node() {
    seconds=$1
    shift
    # The verdict's line, or else the exit code. Python also exits 1 when its installation is
    # broken, so the code alone would drain every node. A worker that is stuck in the driver may
    # hold the pipe for good, so one line is all that is read.
    line=$({
        timeout -k 5 "$seconds" "$NODEPROOF" "$@" --quiet ${LIMITS:+--limits "$LIMITS"}
        echo "exit $?" 2>/dev/null
    } | head -n 1)
    case $line in
        pass* | warn*) return 0 ;;
        fail*) ;;
        incomplete* | "exit 124" | "exit 137")
            [ "${line%% *}" = exit ] && line="incomplete no verdict in $seconds s"
            if [ "$DRAIN_INCOMPLETE" != yes ]; then
                echo "nodeproof: $line" >&2
                return 0
            fi
            ;;
        *)
            echo "nodeproof: did not run ($line); see settings.sh" >&2
            return 0
            ;;
    esac
    drain "${line#* }"
    return 1
}
