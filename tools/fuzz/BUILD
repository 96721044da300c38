# tools/fuzz/run links each of these with libFuzzer. They are targets so that every build compiles them.
[
    cc_library(
        name = reader,
        testonly = True,
        srcs = [reader + ".cc"],
        linkstatic = True,
        deps = [
            ":checks",
            "//interpreter/frontend/syntax",
        ],
    )
    for reader in [
        "npy",
        "program",
        "safetensors",
    ]
]

cc_library(
    name = "checks",
    testonly = True,
    srcs = ["tensor_reader.cc"],
    hdrs = [
        "require.h",
        "tensor_reader.h",
    ],
    deps = ["//interpreter/io"],
)
