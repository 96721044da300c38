# A folder may use only those before it in this list. Targets are private, and one that other folders use is made
# visible to its layer's group: for example, `:compiler` is the compiler, every later layer, the tests and the tools.
LAYERS = [
    "support",
    "placement",
    "ops/ir",
    "ops/primitives",
    "ops/autograd",
    "ops/library",
    "ops/cpu",
    "ops/cuda",
    "interpreter/io",
    "interpreter/frontend",
    "interpreter/compiler",
    "interpreter/runtime",
    "interpreter/backends",
    "interpreter/verify",
    "interpreter/perf",
    "interpreter/report",
    "interpreter/fix",
    "interpreter/script",
    "interpreter/api",
    "interpreter/cli",
]

[
    package_group(
        name = layer.split("/")[-1],
        packages = ["//%s/..." % folder for folder in LAYERS[i:] + [
            "tests",
            "tools",
        ]] + ["//"],
    )
    for i, layer in enumerate(LAYERS)
]
