load("//tools/build:cc.bzl", "unity_library")
load("//tools/build:embed.bzl", "embedded_files")

embedded_files(
    name = "python",
    srcs = ["//python:sources"],
    folder = "python",
    function = "python_package",
    header = "interpreter/script/python_package.h",
)

unity_library(
    name = "script",
    srcs = ["python.cc"] + glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//tools/build/layers:script"],
    deps = [
        "//interpreter/frontend/syntax",
        "//interpreter/report",
        "//interpreter/verify",
        "//interpreter/verify/cause",
        "//placement",
        "//support:output_file",
        "//support:poll",
    ],
)
