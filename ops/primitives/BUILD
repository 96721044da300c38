load("//tools/build:cc.bzl", "unity_library")

unity_library(
    name = "primitives",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//tools/build/layers:primitives"],
    deps = [
        "//ops/ir:builder",
        "//support:thread_pool",
        "//tools/build:openblas",
    ],
)
