load("//tools/build:cc.bzl", "unity_library")

# It works on recorded values, and so uses nothing of the front end.
unity_library(
    name = "cause",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//tools/build/layers:verify"],
    deps = [
        "//ops/primitives",
        "//support:diagnostics",
        "//tools/build:fmt",
    ],
)
