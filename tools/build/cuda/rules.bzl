"""Compiles .cu files, and declares targets only where the CUDA Toolkit was found, or only where it was not."""

load("@cuda//:found.bzl", "NVCC", "NVCC_VERSION")

_NVCC_FLAGS = [
    "-std=c++20",
    "-O3",
    # One pass through the front end gives machine code for both generations, and PTX for the later ones.
    "--generate-code=arch=compute_80,code=[sm_80,sm_90,compute_80]",
    "--expt-relaxed-constexpr",
    # A formula then rounds as it does on the host.
    "--fmad=false",
    "--Werror=all-warnings",
    "--compiler-options=-fPIC",
    "-I.",
]

# The PTX is the one that this very compilation put into the object.
_COMPILE = """
set -e
object=$1 ptx=$2
shift 2
kept=$(mktemp -d)
trap 'rm -rf "$kept"' EXIT
"$@" --keep --keep-dir "$kept" -o "$object"
cp "$kept"/*.ptx "$ptx"
"""

def _nvcc_object(ctx):
    out = ctx.actions.declare_file(ctx.label.name + ".pic.o")
    ctx.actions.run_shell(
        command = _COMPILE,
        arguments = [out.path, ctx.outputs.ptx.path, NVCC] + _NVCC_FLAGS + ["-c", ctx.file.src.path],
        inputs = depset([ctx.file.src], transitive = [dep[CcInfo].compilation_context.headers for dep in ctx.attr.deps]),
        outputs = [out, ctx.outputs.ptx],
        # The version is here so that a new toolkit misses the cache.
        env = {"NVCC_VERSION": NVCC_VERSION, "PATH": "/usr/bin:/bin"},
        mnemonic = "Nvcc",
        progress_message = "Compiling %s with nvcc" % ctx.file.src.short_path,
    )
    return [DefaultInfo(files = depset([out]))]

nvcc_object = rule(
    doc = "An object file, for the srcs of a cc_library, and its PTX.",
    implementation = _nvcc_object,
    attrs = {
        "deps": attr.label_list(providers = [CcInfo]),
        "ptx": attr.output(mandatory = True),
        "src": attr.label(allow_single_file = [".cu"], mandatory = True),
    },
)

def with_cuda(kind, name, **attributes):
    if NVCC:
        kind(name = name, **attributes)

def without_cuda(kind, name, **attributes):
    if not NVCC:
        kind(name = name, **attributes)
