PUBLIC_HEADERS = [
    "float_range.h",
    "inputs.h",
    "tensor_file.h",
]

cc_library(
    name = "tensors",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = PUBLIC_HEADERS,
    ),
    hdrs = PUBLIC_HEADERS,
    linkopts = ["-pthread"],
    visibility = ["//visibility:public"],
    deps = [
        "//ops:ir",
        "//tools/build:fmt",
    ],
)
