load("@cuda//:found.bzl", "NVCC")
load("//tests/interpreter/backends/cuda/ptx:rules.bzl", "emulated_kernels")
load("//tools/build:cc.bzl", "unity_library")
load("//tools/build/cuda:rules.bzl", "with_cuda")

emulated_kernels(
    name = "shipped_kernels",
    nvcc_object = "//ops/cuda:entries_object",
    ptx = "//ops/cuda:entries.ptx",
)

# The CUDA back end on pretend GPUs. Link it in place of //interpreter/backends/cuda.
with_cuda(
    unity_library,
    name = "stand_in",
    testonly = True,
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    copts = ["-DSPMDRUN_TOOLKIT='\"%s\"'" % NVCC.rpartition("/bin/")[0]],
    visibility = ["//tests:__subpackages__"],
    deps = [
        ":shipped_kernels",
        "//interpreter/backends/cuda:logic",
        "//interpreter/runtime/distributed:launcher",
        "//support:dynamic_library",
        "//tests/interpreter/backends/cuda/ptx:emulator",
        "//tests/interpreter/backends/cuda/ptx:jit",
    ],
    alwayslink = True,
)
