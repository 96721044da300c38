package(default_visibility = ["//tests:__subpackages__"])

cc_library(
    name = "common",
    testonly = True,
    srcs = ["programs.cc"],
    hdrs = ["programs.h"],
    deps = [
        "//interpreter/api:program",
        "//interpreter/cli:blas_environment",
        "//interpreter/report:text",
        "//ops/ir:verifier",
    ],
)

cc_library(
    name = "samples",
    testonly = True,
    hdrs = ["samples.h"],
)

cc_library(
    name = "scratch",
    testonly = True,
    srcs = ["scratch.cc"],
    hdrs = ["scratch.h"],
)
