load("//tools/build:cc.bzl", "unity_library")

unity_library(
    name = "autograd",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = ["gradient.h"],
    ),
    hdrs = ["gradient.h"],
    visibility = ["//tools/build/layers:autograd"],
    deps = ["//ops/primitives"],
)
