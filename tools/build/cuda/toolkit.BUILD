package(default_visibility = ["//visibility:public"])

# Those of the CUDA runtime, cuBLAS, NVRTC and NCCL.
cc_library(
    name = "headers",
    hdrs = glob([
        "include/*.h",
        "include/*.hpp",
        "include/crt/*",
        "include/nv/**",
    ]) + ["nccl/nccl.h"],
    includes = [
        "include",
        "nccl",
    ],
)

# Static, so that a binary starts where CUDA is not installed.
cc_library(
    name = "runtime",
    srcs = ["libcudart_static.a"],
    linkopts = [
        "-ldl",
        "-lpthread",
        "-lrt",
    ],
    deps = [":headers"],
)

# Headers alone, which not every toolkit has.
cc_library(
    name = "nvtx",
    hdrs = glob(
        ["include/nvtx3/**"],
        allow_empty = True,
    ),
    includes = ["include"],
)
