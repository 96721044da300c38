load("//tools/build:cc.bzl", "unity_test")

unity_test(
    name = "compiler_test",
    size = "small",
    srcs = glob(["*_test.cc"]),
    deps = [
        "//interpreter/compiler",
        "//interpreter/perf:traffic",
        "//ops/ir:verifier",
        "//tests:main",
        "//tests/interpreter/runtime:sketch",
    ],
)
