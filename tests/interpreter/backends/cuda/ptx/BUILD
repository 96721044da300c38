load("//tools/build:cc.bzl", "unity_library")
load("//tools/build:embed.bzl", "embedded_files")
load(":rules.bzl", "PTX_C_FLAGS")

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
    # A fortified longjmp() refuses to go to another stack.
    copts = ["-U_FORTIFY_SOURCE"],
    deps = ["//tools/build:fmt"],
)

embedded_files(
    name = "translator_files",
    srcs = [
        "abi.h",
        "arithmetic.h",
        ":translator",
    ],
    folder = ".",
    function = "ptx::translator_files",
    header = "tests/interpreter/backends/cuda/ptx/jit.h",
)

unity_library(
    name = "jit",
    srcs = [
        "jit.cc",
        "translator_files.cc",
    ],
    hdrs = ["jit.h"],
    copts = ["-DSPMDRUN_PTX_C_FLAGS='\"-Og %s\"'" % " ".join(PTX_C_FLAGS)],
    # What a loaded module calls: see abi.h.
    linkopts = ["-Wl,--export-dynamic-symbol=ptx_" + name for name in [
        "access",
        "ballot",
        "register",
        "shuffle",
        "sync_block",
        "sync_warp",
        "trap",
    ]],
    deps = [
        ":emulator",
        "//support:dynamic_library",
        "//tools/build:fmt",
    ],
)

sh_test(
    name = "translate_test",
    size = "small",
    srcs = ["translate_test.sh"],
    data = [":translator"],
)
