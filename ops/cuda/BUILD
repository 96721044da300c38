load("//tools/build:cc.bzl", "unity_library")
load("//tools/build/cuda:rules.bzl", "nvcc_object", "with_cuda")

# What each GPU thread does, and the launches that make up a kernel. Plain C++.
unity_library(
    name = "launches",
    srcs = ["launches.cc"],
    hdrs = glob(["*.h"]),
    visibility = ["//tools/build/layers:cuda"],
    deps = ["//ops/ir:elements"],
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
