"""Usage: device_data.py MODEL LIBRARY

Runs a model that multiplies rows by 1, 2, 3 and 4 on memory of the mock driver's second GPU.
"""

import ctypes
import sys
from ctypes import byref, c_int32, c_int64, c_size_t, c_uint8, c_uint16, c_uint64, c_void_p

import numpy as np
import pytest
from test_c_api import ARGUMENT, OK, Buffer, api, assert_fails, load

import qopt

driver = ctypes.CDLL("libcuda.so.1")
ROWS = np.arange(12, dtype=np.float32).reshape(3, 4)
FACTORS = np.float32([1, 2, 3, 4])


def create(name, *arguments):
    handle = c_void_p()
    assert getattr(driver, name)(byref(handle), *arguments) == 0
    return handle


def copy(to, source, stream=None):
    assert driver.cuMemcpyAsync(c_void_p(to), c_void_p(source), c_size_t(ROWS.nbytes), stream) == 0
    assert driver.cuStreamSynchronize(stream) == 0


def upload(offset=0):
    address = create("cuMemAlloc_v2", c_size_t(offset + ROWS.nbytes)).value + offset
    copy(address, ROWS.ctypes.data)
    return address


class Managed(ctypes.Structure):
    """DLPack's DLManagedTensor."""

    _fields_ = (
        ("data", c_void_p),
        ("device", c_int32 * 2),
        ("rank", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", ctypes.POINTER(c_int64)),
        ("strides", ctypes.POINTER(c_int64)),
        ("offset", c_uint64),
        ("owner", c_void_p),
        ("deleter", c_void_p),
    )


class Foreign:
    """Another library's tensor."""

    shape = ROWS.shape

    def __init__(self, device=1, code=2, strides=(4, 1)):
        self.sizes = (c_int64 * 2)(*self.shape), (c_int64 * 2)(*strides)
        self.managed = Managed(upload(), (2, device), 2, code, 32, 1, *self.sizes)

    def __dlpack_device__(self):
        return tuple(self.managed.device)

    def __dlpack__(self, stream):
        new = ctypes.pythonapi.PyCapsule_New
        new.restype = ctypes.py_object
        return new(byref(self.managed), b"dltensor", None)


def check_python(run):
    (first,) = run(Foreign()).values()
    assert isinstance(first, qopt.DeviceArray) and first.__dlpack_device__() == (2, 1)
    (second,) = run(x=first).values()
    np.testing.assert_array_equal(np.asarray(second), ROWS * FACTORS**2, strict=True)
    (on_host,) = run(ROWS).values()
    np.testing.assert_array_equal(on_host, ROWS * FACTORS, strict=True)
    for bad, cause in [
        (Foreign(device=0), "is on GPU 0"),
        (Foreign(code=0), "must be float32"),
        (Foreign(strides=(1, 3)), "must be contiguous"),
    ]:
        with pytest.raises(qopt.Error, match=cause):
            run(bad)


def check_c(library):
    context, stream, one = c_void_p(), create("cuStreamCreate", 0), c_size_t(1)
    assert api.qopt_context_create_on_device(load(library), 1, byref(context)) == OK
    shape = (c_int64 * 2)(*ROWS.shape)
    assert (
        api.qopt_context_set_shapes(context, byref(Buffer(ctypes.addressof(shape), 2)), one) == OK
    )

    def run(source, target):
        buffers = byref(Buffer(source, ROWS.nbytes)), one, byref(Buffer(target, ROWS.nbytes)), one
        return api.qopt_run_on_stream(context, *buffers, stream)

    for offset in 0, 4:
        source, target, got = upload(offset), upload(offset), np.empty_like(ROWS)
        assert run(source, target) == OK
        # The work is only queued, and the mock puts it off until its stream is awaited.
        copy(got.ctypes.data, target)
        np.testing.assert_array_equal(got, ROWS)
        for _ in range(2):
            assert run(target, source) == OK
        copy(got.ctypes.data, source, stream)
        np.testing.assert_array_equal(got, ROWS * FACTORS**2)
    assert_fails(run(ROWS.ctypes.data, target), ARGUMENT, "'x' is not in the memory of GPU 1")


if __name__ == "__main__":
    compiled = qopt.load(sys.argv[1]).compile(target="cuda", device=1)
    loaded = qopt.load_library(sys.argv[2], device=1)
    assert driver.cuCtxPushCurrent_v2(create("cuDevicePrimaryCtxRetain", 1)) == 0
    check_python(compiled)
    check_python(loaded)
    check_c(sys.argv[2].encode())
