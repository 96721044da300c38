load("//tools/build/cuda:rules.bzl", "with_cuda", "without_cuda")

with_cuda(
    cc_library,
    name = "nvtx",
    srcs = ["ranges.cc"],
    hdrs = ["ranges.h"],
    linkopts = ["-ldl"],
    local_defines = ["SPMDRUN_HAS_CUDA"],
    visibility = ["//tools/build/layers:backends"],
    deps = ["@cuda//:nvtx"],
)

# buildifier: disable=duplicated-name
without_cuda(
    cc_library,
    name = "nvtx",
    srcs = ["ranges.cc"],
    hdrs = ["ranges.h"],
    visibility = ["//tools/build/layers:backends"],
)
