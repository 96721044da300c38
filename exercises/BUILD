package(default_visibility = ["//visibility:public"])

filegroup(
    name = "exercises",
    srcs = glob(["**/*.yaml"]),
)
