load("//tools/build:cc.bzl", "unity_test")

unity_test(
    name = "cpu_backend_test",
    size = "small",
    srcs = glob(["*.cc"]),
    tags = ["threads"],
    deps = [
        "//interpreter/backends/cpu",
        "//ops/cpu",
        "//tests:main",
        "//tests/interpreter/runtime:transport_suite",
        "//tests/ops/cpu:random_kernels",
    ],
)
