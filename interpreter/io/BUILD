load("//tools/build:cc.bzl", "unity_library")

PUBLIC_HEADERS = [
    "checkpoints.h",
    "inputs.h",
    "tensor_file.h",
]

unity_library(
    name = "io",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = PUBLIC_HEADERS,
    ),
    hdrs = PUBLIC_HEADERS,
    linkopts = ["-pthread"],
    visibility = ["//tools/build/layers:io"],
    deps = [
        "//ops/ir",
        "//support:numeric",
        "//support:thread_pool",
        "//support:unicode",
        "//tools/build:fmt",
    ],
)
