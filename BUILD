cc_binary(
    name = "spmdrun",
    srcs = ["//tools/cli:main.cc"],
    visibility = ["//visibility:public"],
    deps = ["//tools/cli"],
)

exports_files([
    "CHANGELOG.md",
    "LICENSE",
    "README.md",
])
