load("//tools/build:cc.bzl", "unity_library")
load("//tools/build/cuda:rules.bzl", "with_cuda", "without_cuda")

# For code that is linked with either `cuda` or the tests' stand-in.
cc_library(
    name = "interface",
    hdrs = ["cuda_backend.h"],
    visibility = ["//tools/build/layers:backends"],
    deps = [
        "//interpreter/runtime:interfaces",
        "//interpreter/runtime/distributed:interfaces",
    ],
)

with_cuda(
    cc_library,
    name = "cuda",
    hdrs = ["cuda_backend.h"],
    visibility = ["//tools/build/layers:backends"],
    deps = [
        ":loader",
        ":logic",
        "//ops/cuda:entries",
    ],
)

# buildifier: disable=duplicated-name
without_cuda(
    cc_library,
    name = "cuda",
    srcs = ["without_toolkit.cc"],
    hdrs = ["cuda_backend.h"],
    visibility = ["//tools/build/layers:backends"],
    deps = [":interface"],
    alwayslink = True,
)

# All of the back end but what the tests' stand-in replaces: the CUDA runtime and the loader.
with_cuda(
    unity_library,
    name = "logic",
    srcs = glob(
        ["*.cc"],
        exclude = [
            "nvidia_library.cc",
            "without_toolkit.cc",
        ],
    ),
    hdrs = glob(["*.h"]),
    visibility = ["//tools/build/layers:backends"],
    deps = [
        "//interpreter/backends:library_calls",
        "//interpreter/runtime:interfaces",
        "//interpreter/runtime/distributed:interfaces",
        "//interpreter/runtime/distributed:watchdog",
        "//ops/cuda:launches",
        "//support:dynamic_library",
        "//support:numeric",
        "//support:output_file",
        "//tools/build:fmt",
        "@cuda//:headers",
    ],
    alwayslink = True,
)

with_cuda(
    cc_library,
    name = "loader",
    srcs = [
        "nvidia_library.cc",
        "nvidia_library.h",
    ],
    deps = [
        "//support:diagnostics",
        "//support:dynamic_library",
    ],
    alwayslink = True,
)
