load("//tools/build/cuda:rules.bzl", "nvcc_object", "with_cuda")

package(default_visibility = [
    "//interpreter/backends:__subpackages__",
    "//tests:__subpackages__",
])

# What each GPU thread does, and the launches that make up a kernel. Plain C++.
cc_library(
    name = "launches",
    srcs = [
        "chains.cc",
        "launches.cc",
    ],
    hdrs = glob(["*.h"]),
    deps = ["//ops:elements"],
)

with_cuda(
    nvcc_object,
    name = "entries_object",
    src = "entries.cu",
    ptx = "entries.ptx",
    deps = [":launches"],
)

with_cuda(
    cc_library,
    name = "entries",
    srcs = [":entries_object"],
    linkstatic = True,
    deps = ["@cuda//:runtime"],
    alwayslink = True,
)
