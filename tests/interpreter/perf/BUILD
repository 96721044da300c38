load("//tools/build:cc.bzl", "unity_test")

unity_test(
    name = "accounts_test",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    data = ["//programs"],
    deps = [
        "//interpreter/report:formats",
        "//tests:main",
        "//tests/common",
        "//tests/interpreter/runtime:sketch",
    ],
)

sh_test(
    name = "command_test",
    size = "small",
    srcs = ["command_test.sh"],
    args = ["$(rootpath //:spmdrun)"],
    data = ["//:spmdrun"],
)
