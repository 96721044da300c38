load("//tools/build:cc.bzl", "unity_library")

package(default_visibility = ["//tests:__subpackages__"])

cc_library(
    name = "runs",
    srcs = ["runs.cc"],
    hdrs = ["runs.h"],
    deps = [
        "//interpreter/api:program",
        "//interpreter/cli:blas_environment",
        "//ops/ir:verifier",
    ],
)

unity_library(
    name = "generator",
    srcs = [
        "communication.cc",
        "draft.cc",
        "draft.h",
        "expectations.cc",
        "expectations.h",
        "generator.cc",
        "masks.cc",
        "maths.cc",
        "moves.h",
        "mutants.cc",
        "program_text.cc",
        "program_text.h",
        "slips.cc",
        "training.cc",
    ],
    hdrs = ["generator.h"],
    deps = [
        ":runs",
        "//placement",
        "//support:numeric",
        "//tools/build:fmt",
    ],
)

cc_library(
    name = "trials",
    srcs = ["trials.cc"],
    hdrs = ["trials.h"],
    deps = [
        ":generator",
        ":runs",
    ],
)

cc_library(
    name = "causes",
    srcs = ["causes.cc"],
    hdrs = ["causes.h"],
    deps = [
        ":generator",
        ":runs",
        "//support:numeric",
        "//tools/build:fmt",
    ],
)

cc_binary(
    name = "soundness",
    srcs = ["main.cc"],
    deps = [
        ":causes",
        ":trials",
    ],
)
