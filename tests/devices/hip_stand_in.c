/* Stands in for libamdhip64 and libhiprtc. It has two GPUs and runs no kernel.
 *
 * Each call appends its name and inputs to the file HIP_STAND_IN_LOG.
 * HIP_STAND_IN_FAIL="hipMalloc 2" makes that function return that status. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int record(const char *function, const char *format, ...)
{
    const char *path = getenv("HIP_STAND_IN_LOG"), *failing = getenv("HIP_STAND_IN_FAIL");
    FILE *log = path ? fopen(path, "a") : NULL;
    if (log) {
        va_list inputs;
        va_start(inputs, format);
        fprintf(log, "%s ", function);
        vfprintf(log, format, inputs);
        fputc('\n', log);
        va_end(inputs);
        fclose(log);
    }
    char name[64];
    int status;
    const int told = failing && sscanf(failing, "%63s %d", name, &status) == 2;
    return told && !strcmp(name, function) ? status : 0;
}

/* Records the call, then fails as told or does `effect`. */
#define CALL(name, parameters, effect, ...) \
    int name parameters \
    { \
        const int status = record(#name, __VA_ARGS__); \
        if (!status) { effect; } \
        return status; \
    }

/* Handles are wider than 32 bits, so that one cut short is noticed. */
typedef size_t handle;
enum : handle { STREAM = 0x5100000001, EVENT, MODULE, FUNCTION, UNIT };

static int attribute(int which, int gpu)
{
    return which == 19 ? 8 << 20 : which == 63 ? 110 : which == 16 ? gpu : 0;
}

CALL(hipInit, (unsigned flags), , "%u", flags)
CALL(hipRuntimeGetVersion, (int *out), *out = 60241134, "")
CALL(hipGetDeviceCount, (int *out), *out = 2, "")
CALL(hipSetDevice, (int gpu), , "%d", gpu)
CALL(hipDeviceGetAttribute, (int *out, int which, int gpu), *out = attribute(which, gpu),
     "%d %d", which, gpu)
CALL(hipDeviceGetName, (char *out, int room, int gpu), snprintf(out, room, "Stand-in %d", gpu),
     "%d %d", room, gpu)
CALL(hipDeviceGetPCIBusId, (char *out, int room, int gpu),
     snprintf(out, room, "0001:c%d:00.0", gpu + 1), "%d %d", room, gpu)
CALL(hipDeviceGetUuid, (char *out, int gpu), strncpy(out, gpu ? "XX" : "0123456789abcdef", 16),
     "%d", gpu)
CALL(hipDeviceTotalMem, (size_t *out, int gpu), *out = 64UL << 30, "%d", gpu)
CALL(hipDeviceCanAccessPeer, (int *out, int gpu, int peer), *out = gpu != peer, "%d %d", gpu, peer)
CALL(hipDeviceEnablePeerAccess, (int peer, unsigned flags), , "%d %u", peer, flags)
CALL(hipDeviceDisablePeerAccess, (int peer), , "%d", peer)

CALL(hipMemGetInfo, (size_t *unused, size_t *total), *unused = 64 << 20; *total = 64UL << 30, "")
CALL(hipMalloc, (void **out, size_t bytes), *out = malloc(bytes), "%zu", bytes)
CALL(hipMallocManaged, (void **out, size_t bytes, unsigned flags), *out = malloc(bytes),
     "%zu %u", bytes, flags)
CALL(hipFree, (void *place), free(place), "%zu", (size_t)place)
CALL(hipHostMalloc, (void **out, size_t bytes, unsigned flags), *out = malloc(bytes),
     "%zu %u", bytes, flags)
CALL(hipHostGetDevicePointer, (size_t *out, size_t place, unsigned flags), *out = place,
     "%zu %u", place, flags)
CALL(hipHostFree, (void *place), free(place), "%zu", (size_t)place)
CALL(hipMemcpyAsync, (void *to, void *from, size_t bytes, int kind, handle stream),
     memcpy(to, from, bytes), "%zu %zu %zu %d %zu", (size_t)to, (size_t)from, bytes, kind, stream)
CALL(hipMemcpyHtoDAsync, (void *to, void *from, size_t bytes, handle stream),
     memcpy(to, from, bytes), "%zu %zu %zu %zu", (size_t)to, (size_t)from, bytes, stream)
CALL(hipMemcpyDtoHAsync, (void *to, void *from, size_t bytes, handle stream),
     memcpy(to, from, bytes), "%zu %zu %zu %zu", (size_t)to, (size_t)from, bytes, stream)

CALL(hipStreamCreateWithFlags, (handle *out, unsigned flags), *out = STREAM, "%u", flags)
CALL(hipStreamWaitEvent, (handle stream, handle event, unsigned flags), ,
     "%zu %zu %u", stream, event, flags)
CALL(hipStreamSynchronize, (handle stream), , "%zu", stream)
CALL(hipStreamDestroy, (handle stream), , "%zu", stream)
CALL(hipEventCreateWithFlags, (handle *out, unsigned flags), *out = EVENT, "%u", flags)
CALL(hipEventRecord, (handle event, handle stream), , "%zu %zu", event, stream)
CALL(hipEventSynchronize, (handle event), , "%zu", event)
CALL(hipEventElapsedTime, (float *out, handle start, handle end), *out = 2.5f,
     "%zu %zu", start, end)
CALL(hipEventDestroy, (handle event), , "%zu", event)

CALL(hipModuleLoadData, (handle *out, const char *image), *out = MODULE, "%s", image)
CALL(hipModuleGetFunction, (handle *out, handle module, const char *name), *out = FUNCTION,
     "%zu %s", module, name)
CALL(hipModuleUnload, (handle module), , "%zu", module)
/* Every kernel has at least two arguments. */
CALL(hipModuleLaunchKernel,
     (handle function, unsigned gx, unsigned gy, unsigned gz, unsigned tx, unsigned ty, unsigned tz,
      unsigned shared, handle stream, size_t **arguments, size_t extra), ,
     "%zu %u %u %u %u %u %u %u %zu [%zu %zu] %zu",
     function, gx, gy, gz, tx, ty, tz, shared, stream, *arguments[0], *arguments[1], extra)

static const char CODE[] = "code", LOG[] = "the compiler's complaint";

CALL(hiprtcCreateProgram,
     (handle *out, const char *source, const char *name, int count, size_t texts, size_t names),
     *out = UNIT, "%.19s %s %d %zu %zu", source, name, count, texts, names)
CALL(hiprtcCompileProgram, (handle unit, int count, const char **options), ,
     "%zu %d %s", unit, count, count ? options[0] : "")
CALL(hiprtcGetProgramLogSize, (handle unit, size_t *out), *out = sizeof LOG, "%zu", unit)
CALL(hiprtcGetProgramLog, (handle unit, char *out), strcpy(out, LOG), "%zu", unit)
CALL(hiprtcGetCodeSize, (handle unit, size_t *out), *out = sizeof CODE, "%zu", unit)
CALL(hiprtcGetCode, (handle unit, char *out), strcpy(out, CODE), "%zu", unit)
CALL(hiprtcDestroyProgram, (handle *unit), , "%zu", *unit)

const char *hipGetErrorName(int status)
{
    static char name[32];
    snprintf(name, sizeof name, "status%d", status);
    return name;
}

const char *hiprtcGetErrorString(int status)
{
    return hipGetErrorName(status);
}
