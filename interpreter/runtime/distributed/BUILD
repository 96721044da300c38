load("//tools/build:cc.bzl", "unity_library")

# What a back end needs to know of the other processes.
cc_library(
    name = "interfaces",
    hdrs = [
        "channel.h",
        "peers.h",
    ],
    visibility = ["//tools/build/layers:runtime"],
    deps = [
        "//support:diagnostics",
        "//support:poll",
    ],
)

cc_library(
    name = "launcher",
    srcs = ["launcher.cc"],
    hdrs = ["launcher.h"],
    visibility = ["//tools/build/layers:runtime"],
    deps = [
        "//support:diagnostics",
        "//tools/build:fmt",
    ],
)

cc_library(
    name = "watchdog",
    srcs = ["watchdog.cc"],
    hdrs = [
        "clock.h",
        "watchdog.h",
    ],
    linkopts = ["-pthread"],
    visibility = ["//tools/build/layers:runtime"],
    deps = [":interfaces"],
)

unity_library(
    name = "process_group",
    srcs = [
        "control_channel.cc",
        "process_group.cc",
        "rendezvous.cc",
    ],
    hdrs = [
        "control_channel.h",
        "process_group.h",
        "rendezvous.h",
        "serialization.h",
    ],
    linkopts = ["-pthread"],
    visibility = ["//tools/build/layers:runtime"],
    deps = [
        ":interfaces",
        ":launcher",
        ":watchdog",
        "//support:output_file",
    ],
)

unity_library(
    name = "distributed",
    srcs = [
        "agreement.cc",
        "shared_run.cc",
    ],
    hdrs = [
        "agreement.h",
        "shared_run.h",
    ],
    visibility = ["//tools/build/layers:runtime"],
    deps = [
        ":process_group",
        "//interpreter/io",
        "//interpreter/runtime",
        "//support:numeric",
    ],
)
