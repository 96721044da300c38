load("//tools/build:cc.bzl", "unity_library")

package(
    default_testonly = True,
    default_visibility = ["//tests:__subpackages__"],
)

exports_files(["translate.py"])

filegroup(
    name = "translator",
    srcs = [
        "instructions.py",
        "operands.py",
        "ptx_parser.py",
        "translate.py",
    ],
)

unity_library(
    name = "emulator",
    srcs = [
        "block_scheduler.cc",
        "block_scheduler.h",
        "emulator.cc",
        "race_detector.cc",
        "race_detector.h",
    ],
    hdrs = [
        "abi.h",
        "arithmetic.h",
        "emulator.h",
    ],
    deps = ["//tools/build:fmt"],
)

sh_test(
    name = "translate_test",
    size = "small",
    srcs = ["translate_test.sh"],
    data = [":translator"],
)
