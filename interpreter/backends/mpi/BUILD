load("//tools/build:cc.bzl", "unity_library")

unity_library(
    name = "mpi",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    linkopts = ["-ldl"],
    visibility = ["//tools/build/layers:backends"],
    deps = [
        "//interpreter/backends/cpu",
        "//interpreter/runtime:interfaces",
        "//interpreter/runtime/distributed:interfaces",
        "//interpreter/runtime/distributed:launcher",
        "//ops/cpu",
        "//tools/build:fmt",
    ],
)
