load("//tools/build/cuda:rules.bzl", "with_cuda", "without_cuda")

# For code that is linked with either `cuda` or the tests' stand-in.
cc_library(
    name = "interface",
    hdrs = ["cuda_backend.h"],
    visibility = ["//visibility:public"],
    deps = [
        "//interpreter/cluster:interfaces",
        "//interpreter/runtime:interfaces",
    ],
)

with_cuda(
    cc_library,
    name = "cuda",
    hdrs = ["cuda_backend.h"],
    visibility = ["//visibility:public"],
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
    visibility = ["//visibility:public"],
    deps = [":interface"],
    alwayslink = True,
)

# All of the back end but what the tests' stand-in replaces: the CUDA runtime and the loader.
with_cuda(
    cc_library,
    name = "logic",
    srcs = glob(
        ["*.cc"],
        exclude = [
            "shared_library.cc",
            "without_toolkit.cc",
        ],
    ),
    hdrs = glob(["*.h"]),
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//interpreter/cluster:interfaces",
        "//interpreter/cluster:watchdog",
        "//interpreter/runtime:interfaces",
        "//ops/cuda:launches",
        "//tools/build:fmt",
        "@cuda//:headers",
    ],
    alwayslink = True,
)

with_cuda(
    cc_library,
    name = "loader",
    srcs = [
        "shared_library.cc",
        "shared_library.h",
    ],
    linkopts = ["-ldl"],
    deps = ["//ops:diagnostics"],
    alwayslink = True,
)
