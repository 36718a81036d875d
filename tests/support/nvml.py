"""NVIDIA's management library, made up."""

import ctypes
import re

_NOT_FOUND = 6


def _number(argument):
    """A handle is a card's number, from 1."""
    if isinstance(argument, ctypes._Pointer):
        return ctypes.cast(argument, ctypes.c_void_p).value
    return getattr(argument, "value", argument)


class Library:
    """Stands in for libnvidia-ml beneath the real pynvml, which so checks every call's shape.

    It has one card. An answer may be a function of the call's second argument, and a field one of
    no arguments.
    """

    def __init__(self):
        self.errors = {}
        self.fields = {230: 0, 161: 1, 162: 0, 163: 2}
        self.answers = {
            "InitWithFlags": (),
            "SystemGetDriverVersion": b"575.1.2",
            "Count": (1,),
            "HandleByIndex": (),
            "PciInfo": {"bus": 0x2A},
            "UUID": b"GPU-1",
            "Name": b"NVIDIA H100 80GB HBM3",
            "MigMode": (0, 0),
            "VirtualizationMode": (1,),
            "MaxClockInfo": (2619,),
            "MemoryBusWidth": (5120,),
            "Temperature": (40,),
            "EnforcedPowerLimit": (700_000,),
            "CurrentClocksThrottleReasons": (1,),
            "ComputeRunningProcesses": (),
            "EccMode": (1, 1),
            "TotalEccErrors": (0,),
            "SramEccErrorStatus": {},
            "RemappedRows": (0, 0, 0, 0),
            "PcieReplayCounter": (0,),
            "NvLinkState": (1,),
            "GpuFabricInfoV": {"state": 3},
            "FieldValues": (),
        }

    def function(self, symbol):
        name = re.sub(r"^nvml(DeviceGet)?|_v\d$", "", symbol)
        return lambda *arguments: self.errors.get(name) or self.call(name, arguments)

    def call(self, name, arguments):
        if (answer := self.answers.get(name)) is None:
            return 3
        if name == "NvLinkState" and _number(arguments[1]) >= 18:
            return 2
        if callable(answer):
            answer = answer(_number(arguments[1]))
        outputs = [argument._obj for argument in arguments if hasattr(argument, "_obj")]
        if name == "FieldValues":
            for field in outputs[0]:
                field.nvmlReturn = 0 if field.fieldId in self.fields else 3
                value = self.fields.get(field.fieldId, 0)
                field.valueType, field.value.ullVal = 3, value() if callable(value) else value
        elif isinstance(answer, bytes):
            next(one for one in arguments if isinstance(one, ctypes.Array)).value = answer
        elif isinstance(answer, dict):
            assert getattr(outputs[0], "version", 1)
            for member, value in answer.items():
                setattr(outputs[0], member, value)
        else:
            for output, value in zip(outputs, answer, strict=False):
                output.value = value
        return 0


class Cards:
    """The same for several cards, each a `Library`."""

    def __init__(self, cards):
        self._cards = cards

    def function(self, symbol):
        return lambda *arguments: self._call(symbol, arguments)

    def _call(self, symbol, arguments):
        if "DeviceGetCount" in symbol:
            arguments[0]._obj.value = len(self._cards)
            return 0
        if "HandleBy" in symbol:
            return self._open(_number(arguments[0]), arguments[1])
        index = _number(arguments[0]) - 1 if symbol.startswith("nvmlDevice") else 0
        return self._cards[index].function(symbol)(*arguments)

    def _open(self, index_or_uuid, handle):
        for index, card in enumerate(self._cards):
            if index_or_uuid in (index, card.answers["UUID"]):
                ctypes.c_void_p.from_buffer(handle._obj).value = index + 1
                return 0
        return _NOT_FOUND
