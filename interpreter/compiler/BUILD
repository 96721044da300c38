load("//tools/build:cc.bzl", "unity_library")

unity_library(
    name = "compiler",
    srcs = glob(
        ["*.cc"],
        exclude = ["fusion.cc"],
    ),
    hdrs = glob(
        ["*.h"],
        exclude = [
            "exchange.h",
            "fusion.h",
        ],
    ),
    visibility = ["//tools/build/layers:compiler"],
    deps = [
        ":exchange",
        ":fusion",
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

cc_library(
    name = "fusion",
    srcs = ["fusion.cc"],
    hdrs = ["fusion.h"],
    visibility = ["//tools/build/layers:compiler"],
    deps = ["//ops/ir:elements"],
)
