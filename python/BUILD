# The command carries these, so that any Python with PyTorch can record a script.
filegroup(
    name = "sources",
    srcs = glob(["spmdrun/**/*.py"]),
    visibility = ["//visibility:public"],
)
