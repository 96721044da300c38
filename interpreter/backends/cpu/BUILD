load("//tools/build:cc.bzl", "unity_library")

unity_library(
    name = "cpu",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//tools/build/layers:backends"],
    deps = [
        "//interpreter/runtime",
        "//interpreter/runtime:interfaces",
        "//ops/cpu",
        "//support:thread_pool",
        "//tools/build:fmt",
    ],
)
