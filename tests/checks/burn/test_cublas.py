"""cuBLAS in states that the card we test on cannot be put in."""

from types import SimpleNamespace

import pytest

from nodeproof.checks.burn import cublas
from nodeproof.model.errors import DeviceError


@pytest.mark.parametrize("ecc_error", [False, True])
def test_an_ecc_error_is_not_hidden_behind_a_status_of_cublas(monkeypatch, ecc_error):
    def finish():
        if ecc_error:
            raise DeviceError("CUDA_ERROR_ECC_UNCORRECTABLE", bad_memory=True)

    failing = SimpleNamespace(
        cublasCreate_v2=lambda _: 13,
        cublasGetStatusName=lambda _: b"CUBLAS_STATUS_EXECUTION_FAILED",
    )
    monkeypatch.setattr(cublas, "find_library", lambda *_: "libcublas.so")
    monkeypatch.setattr(cublas.ctypes, "CDLL", lambda _: failing)
    with pytest.raises(DeviceError, match="ECC" if ecc_error else "EXECUTION_FAILED") as caught:
        cublas.Library(SimpleNamespace(finish=finish))
    assert caught.value.bad_memory == ecc_error
