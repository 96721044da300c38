load("//tools/build:cc.bzl", "unity_library")

cc_library(
    name = "interface",
    hdrs = ["library.h"],
    deps = [
        "//interpreter/backends:library_calls",
        "//interpreter/runtime/distributed:launcher",
        "//support:dynamic_library",
        "//tools/build:fmt",
    ],
)

# The folders are those of Debian's libopenmpi-dev and libmpich-dev.
[
    cc_library(
        name = family + "_adapter",
        srcs = ["adapter.cc"],
        copts = [
            "-DMPICH_SKIP_MPICXX",
            "-DOMPI_SKIP_MPICXX",
            "-isystem /usr/include/x86_64-linux-gnu/" + family,
            "-isystem /usr/include/aarch64-linux-gnu/" + family,
        ],
        deps = [":interface"],
    )
    for family in [
        "mpich",
        "openmpi",
    ]
]

unity_library(
    name = "mpi",
    srcs = glob(
        ["*.cc"],
        exclude = ["adapter.cc"],
    ),
    hdrs = glob(["*.h"]),
    visibility = ["//tools/build/layers:backends"],
    deps = [
        ":mpich_adapter",
        ":openmpi_adapter",
        "//interpreter/backends/cpu",
        "//interpreter/runtime:interfaces",
        "//interpreter/runtime/distributed:interfaces",
        "//ops/cpu",
    ],
)
