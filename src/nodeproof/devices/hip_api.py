"""HIP's runtime under the CUDA driver's names.

After a change to a table here, run `benchmarks/hip_headers.py` on ROCm's headers.
"""

from ctypes import c_char, c_float, c_int, c_size_t, c_uint, c_void_p
from functools import cache
from typing import Any

from nodeproof.devices.hip_library import Fixed, Library, Out, Row, runtime_path
from nodeproof.model.errors import DeviceError, OutOfMemoryError

CONSTANTS = {
    "hipDeviceAttributeIntegrated": 16,
    "hipDeviceAttributeKernelExecTimeout": 18,
    "hipDeviceAttributeL2CacheSize": 19,
    "hipDeviceAttributeMultiprocessorCount": 63,
    "hipMemcpyDefault": 4,
}

_TEXT = (Out(c_char * 256), Fixed(c_int, 256))
_COPY = (c_void_p, c_void_p, c_size_t)
_BY_ADDRESS = Fixed(c_int, CONSTANTS["hipMemcpyDefault"])
# Groups and threads in three dimensions each, then bytes of shared memory.
_SHAPE = (c_uint,) * 7

# A GPU's ordinal stands for both CUDA's device and its context.
CALLS: dict[str, Row] = {
    "Init": ("hipInit", c_uint),
    "DriverGetVersion": ("hipRuntimeGetVersion", Out(c_int)),
    "DeviceGetCount": ("hipGetDeviceCount", Out(c_int)),
    "DeviceGetAttribute": ("hipDeviceGetAttribute", Out(c_int), c_int, c_int),
    "DeviceGetName": ("hipDeviceGetName", *_TEXT, c_int),
    "DeviceGetPCIBusId": ("hipDeviceGetPCIBusId", *_TEXT, c_int),
    "DeviceGetUuid": ("hipDeviceGetUuid", Out(c_char * 16), c_int),
    "DeviceTotalMem": ("hipDeviceTotalMem", Out(c_size_t), c_int),
    "DeviceCanAccessPeer": ("hipDeviceCanAccessPeer", Out(c_int), c_int, c_int),
    "CtxSetCurrent": ("hipSetDevice", c_int),
    "CtxEnablePeerAccess": ("hipDeviceEnablePeerAccess", c_int, c_uint),
    "CtxDisablePeerAccess": ("hipDeviceDisablePeerAccess", c_int),
    "MemGetInfo": ("hipMemGetInfo", Out(c_size_t), Out(c_size_t)),
    "MemAlloc": ("hipMalloc", Out(c_void_p), c_size_t),
    "MemAllocManaged": ("hipMallocManaged", Out(c_void_p), c_size_t, c_uint),
    "MemFree": ("hipFree", c_void_p),
    "MemHostAlloc": ("hipHostMalloc", Out(c_void_p), c_size_t, c_uint),
    "MemHostGetDevicePointer": ("hipHostGetDevicePointer", Out(c_void_p), c_void_p, c_uint),
    "MemFreeHost": ("hipHostFree", c_void_p),
    "MemcpyAsync": ("hipMemcpyAsync", *_COPY, _BY_ADDRESS, c_void_p),
    "MemcpyHtoDAsync": ("hipMemcpyHtoDAsync", *_COPY, c_void_p),
    "MemcpyDtoHAsync": ("hipMemcpyDtoHAsync", *_COPY, c_void_p),
    "StreamCreate": ("hipStreamCreateWithFlags", Out(c_void_p), c_uint),
    "StreamWaitEvent": ("hipStreamWaitEvent", c_void_p, c_void_p, c_uint),
    "StreamSynchronize": ("hipStreamSynchronize", c_void_p),
    "StreamDestroy": ("hipStreamDestroy", c_void_p),
    "EventCreate": ("hipEventCreateWithFlags", Out(c_void_p), c_uint),
    "EventRecord": ("hipEventRecord", c_void_p, c_void_p),
    "EventSynchronize": ("hipEventSynchronize", c_void_p),
    "EventElapsedTime": ("hipEventElapsedTime", Out(c_float), c_void_p, c_void_p),
    "EventDestroy": ("hipEventDestroy", c_void_p),
    "ModuleLoadData": ("hipModuleLoadData", Out(c_void_p), c_void_p),
    "ModuleGetFunction": ("hipModuleGetFunction", Out(c_void_p), c_void_p, c_void_p),
    "ModuleUnload": ("hipModuleUnload", c_void_p),
    "LaunchKernel": ("hipModuleLaunchKernel", c_void_p, *_SHAPE, c_void_p, c_void_p, c_void_p),
}
STATUS_NAMER = "hipGetErrorName"

DRIVER_CURE = "Install or repair AMD's driver; rocminfo must list the card."
_ACCESS_CURE = (
    "Check that rocminfo lists the card, that you may open /dev/kfd (the render group), "
    "and check ROCR_VISIBLE_DEVICES and HIP_VISIBLE_DEVICES."
)
_TARGET_CURE = "Install a ROCm release that supports this card, and check HSA_OVERRIDE_GFX_VERSION."
# By number, since some have two names.
STATUSES = {
    2: ("hipErrorOutOfMemory", "Stop the other processes on this GPU (see amd-smi process)."),
    3: ("hipErrorNotInitialized", DRIVER_CURE),
    35: ("hipErrorInsufficientDriver", "Install the amdgpu driver that goes with this ROCm."),
    100: ("hipErrorNoDevice", _ACCESS_CURE),
    101: ("hipErrorInvalidDevice", _ACCESS_CURE),
    200: ("hipErrorInvalidImage", _TARGET_CURE),
    209: ("hipErrorNoBinaryForGpu", _TARGET_CURE),
    214: ("hipErrorECCNotCorrectable", "Read the card's ECC counters (amd-smi metric --ecc)."),
    702: ("hipErrorLaunchTimeOut", "A watchdog killed a kernel. Stop the desktop and run again."),
}


@cache
def runtime() -> Library:
    return Library(runtime_path(), CALLS, STATUS_NAMER)


def call(function: str, *arguments: object) -> Any:
    status, outputs = runtime().call(function, *arguments)
    if status:
        name, cure = STATUSES.get(status, ("", ""))
        kind = OutOfMemoryError if name == "hipErrorOutOfMemory" else DeviceError
        raise kind(
            runtime().describe(function, status),
            cure=cure,
            bad_memory=name == "hipErrorECCNotCorrectable",
        )
    return outputs
