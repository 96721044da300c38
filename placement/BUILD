load("//tools/build:cc.bzl", "unity_library")

unity_library(
    name = "placement",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//tools/build/layers:placement"],
    deps = [
        "//support:diagnostics",
        "//tools/build:fmt",
    ],
)
