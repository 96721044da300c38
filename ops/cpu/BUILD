cc_library(
    name = "cpu",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    # These let loops be vectorised without changing any result.
    copts = [
        "-fopenmp-simd",
        "-fpeel-loops",
        "-ffp-contract=off",
        "-fno-math-errno",
        "-fno-trapping-math",
    ],
    linkopts = ["-lm"],
    visibility = ["//tools/build/layers:cpu"],
    deps = [
        "//ops/ir:elements",
        "//support:dynamic_library",
        "//support:thread_pool",
        "//tools/build:openblas",
    ],
)
