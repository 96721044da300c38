load("//tools/build:cc.bzl", "unity_library")

unity_library(
    name = "diagnostics",
    srcs = [
        "diagnostic.cc",
        "error_code.cc",
        "source.cc",
    ],
    hdrs = [
        "diagnostic.h",
        "error_code.h",
        "source.h",
    ],
    visibility = ["//tools/build/layers:support"],
    deps = [
        ":unicode",
        "//tools/build:fmt",
    ],
)

cc_library(
    name = "thread_pool",
    srcs = ["thread_pool.cc"],
    hdrs = ["thread_pool.h"],
    linkopts = ["-pthread"],
    visibility = ["//tools/build/layers:support"],
)

cc_library(
    name = "coroutine",
    srcs = ["coroutine.cc"],
    hdrs = ["coroutine.h"],
    linkopts = ["-pthread"],
    visibility = ["//tools/build/layers:support"],
)

cc_library(
    name = "output_file",
    srcs = ["output_file.cc"],
    hdrs = ["output_file.h"],
    visibility = ["//tools/build/layers:support"],
    deps = [
        "//support:diagnostics",
        "//tools/build:fmt",
    ],
)

# NVRTC compiles it into the GPU's generated kernels.
exports_files(
    ["hash.h"],
    visibility = ["//ops/ir:__pkg__"],
)

cc_library(
    name = "numeric",
    hdrs = [
        "hash.h",
        "saturating.h",
    ],
    visibility = ["//tools/build/layers:support"],
)

cc_library(
    name = "poll",
    hdrs = ["poll.h"],
    visibility = ["//tools/build/layers:support"],
)

cc_library(
    name = "dynamic_library",
    hdrs = ["dynamic_library.h"],
    linkopts = ["-ldl"],
    visibility = ["//tools/build/layers:support"],
)

# Linked statically, so that the command runs on a host that has neither library.
cc_library(
    name = "unicode",
    srcs = ["unicode.cc"],
    hdrs = ["unicode.h"],
    linkopts = [
        "-l:libicuuc.a",
        "-l:libutf8proc.a",
        "-ldl",
    ],
    linkstatic = True,
    visibility = ["//tools/build/layers:support"],
)
