cc_binary(
    name = "spmdrun",
    srcs = ["//interpreter/cli:main.cc"],
    visibility = ["//visibility:public"],
    deps = ["//interpreter/cli"],
)

exports_files([
    "CHANGELOG.md",
    "CONTRIBUTING.md",
    "LICENSE",
    "README.md",
])
