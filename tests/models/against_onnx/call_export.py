"""Calls the network of an export named `net` on the GPU, through its C functions and the driver alone.

    call_export.py LIBRARY WEIGHTS LENGTH FILE...

LENGTH is 0 for a network that has none.
Each file holds the bytes of one input or output as [batch, bytes] in .npy, and is written back after the run.
Every buffer is an allocation of its own, so compute-sanitizer sees any access beyond one.
"""

import ctypes
import sys
from ctypes import byref, c_int64, c_size_t, c_void_p

import numpy as np


def call(library, function, *arguments):
    status = getattr(library, function)(*arguments)
    assert status == 0, f"{function} gave {status}"


def open_gpu():
    """The driver, with a current context. None without a GPU."""
    try:
        driver, context = ctypes.CDLL("libcuda.so.1"), c_void_p()
    except OSError:
        return None
    if driver.cuInit(0) != 0 or driver.cuDevicePrimaryCtxRetain(byref(context), 0) != 0:
        return None
    call(driver, "cuCtxSetCurrent", context)
    return driver


def upload(driver, array):
    address = c_void_p()
    call(driver, "cuMemAlloc_v2", byref(address), c_size_t(array.nbytes))
    call(driver, "cuMemcpyHtoD_v2", address, c_void_p(array.ctypes.data), c_size_t(array.nbytes))
    return address


def main(library, weights, length, *files):
    driver, net, handle = open_gpu(), ctypes.CDLL(library), c_void_p()
    call(net, "net_model_create", byref(handle), weights.encode(), None)
    ports = [np.load(file) for file in files]
    sizes = [c_int64(size) for size in (len(ports[0]), int(length)) if size]
    addresses = [upload(driver, port) for port in ports]
    net.net_model_workspace_size.restype = c_size_t
    not_numbers = np.full(max(net.net_model_workspace_size(handle, *sizes), 1), 0xFF, np.uint8)
    call(net, "net_model_run", handle, *sizes, *addresses, upload(driver, not_numbers), None)
    call(driver, "cuCtxSynchronize")
    for file, port, address in zip(files, ports, addresses):
        call(driver, "cuMemcpyDtoH_v2", c_void_p(port.ctypes.data), address, c_size_t(port.nbytes))
        np.save(file, port)
    net.net_model_destroy(handle)


if __name__ == "__main__":
    main(*sys.argv[1:])
