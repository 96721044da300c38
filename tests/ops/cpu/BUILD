load("//tools/build:cc.bzl", "unity_library")

unity_library(
    name = "random_kernels",
    testonly = True,
    srcs = [
        "random_kernels.cc",
        "references.cc",
    ],
    hdrs = [
        "random_kernels.h",
        "references.h",
    ],
    visibility = ["//tests:__subpackages__"],
    deps = ["//ops/ir:elements"],
)

unity_library(
    name = "cases_test",
    testonly = True,
    srcs = glob(["*_test.cc"]),
    deps = [
        ":random_kernels",
        "//interpreter/cli:blas_environment",
        "//ops/cpu",
        "//ops/primitives",
        "//tests:main",
    ],
    alwayslink = True,
)

[
    cc_test(
        name = "kernels_test_" + vectors,
        size = "small",
        env = {"SPMDRUN_VECTORS": vectors},
        deps = [":cases_test"],
    )
    for vectors in [
        "widest",
        "avx2",
        "plain",
    ]
]
