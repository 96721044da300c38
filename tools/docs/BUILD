cc_library(
    name = "operations_page",
    srcs = ["operations_page.cc"],
    hdrs = ["operations_page.h"],
    visibility = ["//tests:__subpackages__"],
    deps = ["//ops/library"],
)

cc_binary(
    name = "operations",
    srcs = ["operations.cc"],
    deps = [":operations_page"],
)
