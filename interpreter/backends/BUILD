cc_library(
    name = "library_calls",
    srcs = ["library_calls.cc"],
    hdrs = ["library_calls.h"],
    visibility = ["//tools/build/layers:backends"],
    deps = ["//interpreter/compiler:exchange"],
)
