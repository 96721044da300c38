load("//tools/build:cc.bzl", "unity_library")
load("//tools/build:embed.bzl", "embedded_files")
load("//tools/build/cuda:rules.bzl", "nvcc_object", "with_cuda")

embedded_files(
    name = "nvrtc_headers",
    srcs = [
        "nvrtc_prelude.cuh",
        "packs.cuh",
        "row_reduce.cuh",
        "//ops/ir:formulas",
    ],
    folder = ".",
    function = "cuda::nvrtc_headers",
    header = "ops/cuda/fused_source.h",
)

# The calls that make up a kernel, and the source of a fused one. Plain C++, but for the .cuh files.
unity_library(
    name = "launches",
    srcs = glob(["*.cc"]) + ["nvrtc_headers.cc"],
    hdrs = glob(["*.h"]),
    textual_hdrs = glob(["*.cuh"]),
    visibility = ["//tools/build/layers:cuda"],
    deps = [
        "//ops/ir:elements",
        "//support:diagnostics",
        "//tools/build:fmt",
    ],
)

with_cuda(
    nvcc_object,
    name = "entries_object",
    src = "entries.cu",
    ptx = "entries.ptx",
    visibility = ["//tools/build/layers:cuda"],
    deps = [":launches"],
)

with_cuda(
    cc_library,
    name = "entries",
    srcs = [":entries_object"],
    linkstatic = True,
    visibility = ["//tools/build/layers:cuda"],
    deps = ["@cuda//:runtime"],
    alwayslink = True,
)
