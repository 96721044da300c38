package(default_visibility = ["//tests:__subpackages__"])

cc_library(
    name = "common",
    testonly = True,
    srcs = ["programs.cc"],
    hdrs = ["programs.h"],
    deps = [
        "//interpreter/api:pipeline",
        "//interpreter/report:text",
    ],
)

cc_library(
    name = "scratch",
    testonly = True,
    srcs = ["scratch.cc"],
    hdrs = ["scratch.h"],
)
