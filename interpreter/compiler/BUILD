load("//tools/build:cc.bzl", "unity_library")

unity_library(
    name = "compiler",
    srcs = glob(["*.cc"]),
    hdrs = glob(
        ["*.h"],
        exclude = ["exchange.h"],
    ),
    visibility = ["//tools/build/layers:compiler"],
    deps = [
        ":exchange",
        "//ops/ir",
        "//ops/primitives",
    ],
)

cc_library(
    name = "exchange",
    hdrs = ["exchange.h"],
    visibility = ["//tools/build/layers:compiler"],
    deps = [
        "//ops/ir:elements",
        "//support:diagnostics",
    ],
)
