filegroup(
    name = "package",
    srcs = glob(
        ["*"],
        exclude = ["BUILD"],
    ) + [
        "//:CHANGELOG.md",
        "//:CONTRIBUTING.md",
        "//:LICENSE",
        "//:README.md",
        "//docs",
    ],
    visibility = ["//tests:__subpackages__"],
)
