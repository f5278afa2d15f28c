#pragma once

#include <cuda.h>

#include <string_view>

namespace netrun::backend::cuda {

// NOLINTBEGIN(readability-identifier-naming,bugprone-macro-parentheses): the names are the driver's.
#define NETRUN_DRIVER_FUNCTIONS(X)     \
  X(cuCtxPopCurrent)                   \
  X(cuCtxPushCurrent)                  \
  X(cuDeviceGet)                       \
  X(cuDeviceGetAttribute)              \
  X(cuDeviceGetCount)                  \
  X(cuDeviceGetName)                   \
  X(cuDevicePrimaryCtxRelease)         \
  X(cuDevicePrimaryCtxRetain)          \
  X(cuEventCreate)                     \
  X(cuEventDestroy)                    \
  X(cuEventElapsedTime)                \
  X(cuEventRecord)                     \
  X(cuEventSynchronize)                \
  X(cuFuncGetAttribute)                \
  X(cuFuncSetAttribute)                \
  X(cuGetErrorString)                  \
  X(cuGraphDestroy)                    \
  X(cuGraphExecDestroy)                \
  X(cuGraphInstantiate)                \
  X(cuGraphLaunch)                     \
  X(cuGraphNodeGetType)                \
  X(cuInit)                            \
  X(cuLaunchKernelEx)                  \
  X(cuMemAlloc)                        \
  X(cuMemcpyAsync)                     \
  X(cuMemcpyDtoHAsync)                 \
  X(cuMemcpyHtoDAsync)                 \
  X(cuMemFree)                         \
  X(cuMemsetD8Async)                   \
  X(cuModuleGetFunction)               \
  X(cuModuleLoadData)                  \
  X(cuModuleUnload)                    \
  X(cuPointerGetAttributes)            \
  X(cuStreamBeginCapture)              \
  X(cuStreamCreate)                    \
  X(cuStreamDestroy)                   \
  X(cuStreamEndCapture)                \
  X(cuStreamGetCaptureInfo)            \
  X(cuStreamGetDevice)                 \
  X(cuStreamGetId)                     \
  X(cuStreamIsCapturing)               \
  X(cuStreamSynchronize)               \
  X(cuStreamWaitEvent)                 \
  X(cuThreadExchangeStreamCaptureMode) \
  X(cuTensorMapEncodeIm2col)           \
  X(cuTensorMapEncodeTiled)

/// The driver is loaded on first use, so that netrun starts on a machine without one.
struct Driver {
#define NETRUN_DECLARE(name) decltype(&::name) name = nullptr;
  NETRUN_DRIVER_FUNCTIONS(NETRUN_DECLARE)
#undef NETRUN_DECLARE
};
// NOLINTEND(readability-identifier-naming,bugprone-macro-parentheses)

/// Throws an `Error` if the driver is missing or too old.
const Driver& driver();

/// Throws an `Error` that says what could not be done, as in "cannot `action`: out of memory".
void check(CUresult result, std::string_view action);

}  // namespace netrun::backend::cuda
