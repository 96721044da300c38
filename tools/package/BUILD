filegroup(
    name = "package",
    srcs = glob(
        ["*"],
        exclude = ["BUILD"],
    ) + [
        "//:CHANGELOG.md",
        "//:LICENSE",
        "//:README.md",
        "//docs",
    ],
    visibility = ["//tests:__subpackages__"],
)
