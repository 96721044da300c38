load("//tools/build:cc.bzl", "unity_library")

PUBLIC_HEADERS = [
    "call.h",
    "object.h",
    "operation.h",
    "slice_bounds.h",
]

unity_library(
    name = "library",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = PUBLIC_HEADERS,
    ),
    hdrs = PUBLIC_HEADERS,
    visibility = ["//tools/build/layers:library"],
    deps = [
        "//ops/autograd",
        "//ops/primitives",
    ],
)
