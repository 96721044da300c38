"""Builds a .cu file's kernels for the emulator."""

load("//tools/build/cuda:rules.bzl", "with_cuda")

# A PTX instruction rounds once and wraps, and the emulator's faults are exceptions that pass through translated code.
PTX_C_FLAGS = ["-ffp-contract=off", "-fno-math-errno", "-fwrapv", "-fno-strict-aliasing", "-fexceptions", "-Wno-unused"]

def emulated_kernels(name, nvcc_object, ptx, **attributes):
    """A library with nvcc's object, whose host code registers the kernels, and the translation of its PTX."""
    with_cuda(
        native.genrule,
        name = name + "_source",
        testonly = True,
        srcs = [ptx],
        outs = [name + ".c"],
        tools = [
            "//tests/interpreter/backends/cuda/ptx:translate.py",
            "//tests/interpreter/backends/cuda/ptx:translator",
        ],
        cmd = "python3 -B $(location //tests/interpreter/backends/cuda/ptx:translate.py) $< $@",
    )
    with_cuda(
        native.cc_library,
        name = name,
        testonly = True,
        srcs = [name + ".c", nvcc_object],
        copts = ["-O1"] + PTX_C_FLAGS,
        linkstatic = True,
        deps = ["//tests/interpreter/backends/cuda/ptx:emulator"],
        alwayslink = True,
        **attributes
    )
