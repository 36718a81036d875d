// Stands in for libamd_smi: two GPUs, the second of which has two partitions.
// Variables named SMI_* set what the second GPU says. SMI_OLD makes both a card before the MI300.

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { SUCCESS = 0, NOT_SUPPORTED = 2, SECOND = 2 };

typedef struct { uint64_t address, size; int status; } Page;
typedef struct { uint32_t total; int status[8]; uint64_t reserved[7]; } Links;

static uint64_t setting(intptr_t gpu, const char *name, uint64_t usual) {
    const char *text = gpu >= SECOND ? getenv(name) : NULL;
    return text ? strtoull(text, NULL, 0) : usual;
}

static void put(char *table, int offset, uint64_t value, int bytes) {
    memcpy(table + offset, &value, bytes);
}

int amdsmi_init(uint64_t flags) { return flags == 2 ? setting(SECOND, "SMI_INIT", SUCCESS) : 1; }

int amdsmi_get_socket_handles(uint32_t *count, intptr_t *sockets) {
    *count = 2;
    for (uint32_t at = 0; sockets && at < *count; at++) sockets[at] = at + 1;
    return SUCCESS;
}

int amdsmi_get_processor_handles(intptr_t socket, uint32_t *count, intptr_t *gpus) {
    *count = socket;
    for (uint32_t at = 0; gpus && at < *count; at++) gpus[at] = socket + at;
    return SUCCESS;
}

int amdsmi_get_gpu_bdf_id(intptr_t gpu, uint64_t *id) {
    uint64_t partition = gpu > SECOND;
    *id = 1ull << 32 | partition << 28 | (gpu < SECOND ? 0x0c : 0xc1) << 8 | partition;
    return SUCCESS;
}

int amdsmi_get_gpu_metrics_info(intptr_t gpu, char *table) {
    static uint64_t readings[4];
    uint64_t ticks = 100 * ++readings[gpu];
    put(table, 6, setting(gpu, "SMI_HOT_SPOT", 45), 2);
    if (getenv("SMI_OLD")) {
        put(table, 112, setting(gpu, "SMI_THROTTLE_BITS", 0), 8);
        return SUCCESS;
    }
    put(table, 168, setting(gpu, "SMI_REPLAYS", 0), 8);
    put(table, 424, ticks, 8);
    // Every reason has held at some time in the past.
    for (uint64_t offset = 432; offset <= 464; offset += 8)
        put(table, offset, offset == setting(gpu, "SMI_HELD_AT", 0) ? ticks : 7, 8);
    return SUCCESS;
}

int amdsmi_get_gpu_pci_replay_counter(intptr_t gpu, uint64_t *count) {
    *count = setting(gpu, "SMI_REPLAYS", 0);
    return getenv("SMI_OLD") ? SUCCESS : NOT_SUPPORTED;
}

int amdsmi_get_gpu_memory_reserved_pages(intptr_t gpu, uint32_t *count, Page *pages) {
    *count = setting(gpu, "SMI_PAGES", 0);
    if (pages) pages[*count - 1].status = setting(gpu, "SMI_LAST_PAGE", 0);
    return SUCCESS;
}

int amdsmi_get_gpu_compute_partition(intptr_t gpu, char *name, uint32_t bytes) {
    strncpy(name, setting(gpu, "SMI_PARTITIONED", 0) ? "DPX" : "SPX", bytes);
    return getenv("SMI_OLD") ? NOT_SUPPORTED : SUCCESS;
}

int amdsmi_get_gpu_xgmi_link_status(intptr_t gpu, Links *links) {
    *links = (Links){setting(gpu, "SMI_LINKS", 8), {2, 1, 1, 1, 1, 1, 1, 1}};
    links->status[1] = setting(gpu, "SMI_LINK", 1);
    return getenv("SMI_OLD") ? NOT_SUPPORTED : SUCCESS;
}

// Reading this status clears it.
int amdsmi_gpu_xgmi_error_status(void) { abort(); }
