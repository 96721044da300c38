cc_library(
    name = "cases",
    testonly = True,
    srcs = ["kernels_test.cc"],
    deps = [
        "//interpreter/cli:blas_environment",
        "//ops/cpu",
        "//tests:main",
    ],
    alwayslink = True,
)

[
    cc_test(
        name = "kernels_test_" + vectors,
        size = "small",
        env = {"SPMDRUN_VECTORS": vectors},
        deps = [":cases"],
    )
    for vectors in [
        "widest",
        "avx2",
        "plain",
    ]
]
