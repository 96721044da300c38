package(default_visibility = ["//visibility:public"])

# What a back end needs to know of the other processes.
cc_library(
    name = "interfaces",
    hdrs = [
        "channel.h",
        "peers.h",
        "waiting.h",
        "wire.h",
    ],
    deps = ["//ops:diagnostics"],
)

cc_library(
    name = "launcher",
    srcs = ["launcher.cc"],
    hdrs = ["launcher.h"],
    deps = [
        "//ops:diagnostics",
        "//tools/build:fmt",
    ],
)

cc_library(
    name = "watchdog",
    srcs = ["watchdog.cc"],
    hdrs = ["watchdog.h"],
    linkopts = ["-pthread"],
    deps = [":interfaces"],
)

cc_library(
    name = "team",
    srcs = [
        "mailroom.cc",
        "rendezvous.cc",
        "shared_folder.cc",
        "shared_folder.h",
        "team.cc",
    ],
    hdrs = [
        "mailroom.h",
        "rendezvous.h",
        "team.h",
    ],
    linkopts = ["-pthread"],
    deps = [
        ":interfaces",
        ":launcher",
        ":watchdog",
    ],
)

cc_library(
    name = "cluster",
    srcs = [
        "agreement.cc",
        "shared_run.cc",
    ],
    hdrs = [
        "agreement.h",
        "shared_run.h",
    ],
    deps = [
        ":team",
        "//interpreter/runtime",
        "//interpreter/tensors",
    ],
)
