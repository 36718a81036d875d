# shellcheck shell=sh
# Finds the UUIDs of a job's GPUs, for prolog.sh.
#
# Slurm's number for a GPU is its place in slurmd's list of device files. That list is in bus order
# with AutoDetect=nvml, and otherwise in the order of gres.conf, which may leave cards out. So the
# number is never given to CUDA or HIP.

# Prints one line for each of Slurm's GPUs, in its order: the device file, or several with commas.
slurm_device_files() {
    timeout -k 1 10 "${SLURMD:-/usr/sbin/slurmd}" -G ${SLURMD_NODENAME:+-N "$SLURMD_NODENAME"} 2>&1 |
        sed -n 's/.*Gres Name=gpu .*Count=\([0-9]*\) .*File=\([^ ]*\).*/\1 \2/p' |
        while read -r count files; do
            if [ "$count" -eq 1 ]; then
                echo "$files"
            else
                # Files have ranges as host names do: /dev/nvidia[0-3]. A gap would shift the rest.
                "$SCONTROL" show hostnames "$files" |
                    awk -v count="$count" '{ file[NR] = $0 }
                        END { for (n = 1; n <= count; n++) print NR == count ? file[n] : "unknown" }'
            fi
        done
}

# nvidia_uuid MINOR
nvidia_uuid() {
    information=$(find /proc/driver/nvidia/gpus -name information \
        -exec grep -l "^Device Minor:[[:space:]]*$1\$" {} +) || return
    sed -n 's/^GPU UUID:[[:space:]]*//p' "$information" | grep -x 'GPU-[0-9a-f-]*' && return
    # The driver may not know the UUID of a card that nothing has opened yet.
    address=$(basename "${information%/*}")
    timeout -k 1 5 nvidia-smi --id="$address" --query-gpu=uuid --format=csv,noheader |
        grep -x 'GPU-[0-9a-f-]*'
}

# amd_uuid MINOR. The partitions of a card may share an id, and some cards have none.
amd_uuid() {
    id=$(find /sys/class/kfd/kfd/topology/nodes/ -name properties -exec awk -v minor="$1" '
        $1 == "unique_id" { id[FILENAME] = $2 ""; owners[$2 ""]++ }
        $1 == "drm_render_minor" && $2 == minor { own = FILENAME }
        END { if (owners[id[own]] == 1 && id[own] != "0") print id[own] }' {} +)
    [ -n "$id" ] && printf 'GPU-%016x\n' "$id"
}

# Sets `uuids` and `vendor` (nvidia or amd). If any card is in doubt, it sets `doubt` and fails.
# shellcheck disable=SC2034
find_job_cards() {
    # Slurm itself gives the UUIDs of MIG slices, and in later releases those of detected cards.
    case ${CUDA_VISIBLE_DEVICES:-} in
        *MIG-* | *GPU-*) cards=$CUDA_VISIBLE_DEVICES ;;
        *) cards=${SLURM_JOB_GPUS:-} ;;
    esac
    uuids='' vendor=nvidia listing=''
    for card in $(echo "$cards" | tr , ' '); do
        case $card in
            MIG-* | GPU-*)
                uuids=${uuids:+$uuids,}$card
                continue
                ;;
            *[!0-9]*)
                doubt="'$card' is neither a number nor a UUID"
                return 1
                ;;
        esac
        [ -n "$listing" ] || listing=$(slurm_device_files)
        files=$(echo "$listing" | awk -v card="$card" 'NR == card + 1')
        doubt="'slurmd -G' lists no device file for GPU $card"
        [ -n "$files" ] || return 1
        doubt="the driver gives no UUID for $files"
        case $files in
            *nvidia-cap*) false ;; # A MIG slice, whose card has other jobs.
            */nvidia[0-9]*) uuid=$(nvidia_uuid "$(number_after /nvidia "$files")") ;;
            */renderD[0-9]*) vendor=amd uuid=$(amd_uuid "$(number_after /renderD "$files")") ;;
            *) false ;;
        esac || return 1
        uuids=${uuids:+$uuids,}$uuid
    done
}

# number_after PREFIX TEXT
number_after() {
    echo "$2" | sed "s|.*$1\([0-9][0-9]*\).*|\1|"
}
