package(default_visibility = ["//visibility:public"])

config_setting(
    name = "release",
    values = {"compilation_mode": "opt"},
)

# Debian's fmt is a shared library. The release build takes it header-only, so that the command stays one file.
cc_library(
    name = "fmt",
    defines = select({
        ":release": ["FMT_HEADER_ONLY"],
        "//conditions:default": [],
    }),
    linkopts = select({
        ":release": [],
        "//conditions:default": ["-lfmt"],
    }),
)

# <cblas.h>. Linked statically, since that starts in a millisecond and needs nothing on the host that runs it.
# The folder is named because Debian's serial build is wrong when two threads call it.
cc_library(
    name = "openblas",
    linkopts = [
        "-L/usr/lib/x86_64-linux-gnu/openblas-pthread",
        "-L/usr/lib/aarch64-linux-gnu/openblas-pthread",
        "-l:libopenblas.a",
        "-lpthread",
        "-lm",
    ],
)
