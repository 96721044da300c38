"""C++ rules that compile all of a target's files as one translation unit (a unity build).

Most of a file's compile time goes on the templates that its neighbours use too, so this is several times as fast. In
return, the names in the anonymous namespaces of one target must differ.
"""

def _joined(name, srcs, testonly):
    sources = [src for src in srcs if src.endswith(".cc")]
    if len(sources) < 2:
        return srcs
    native.genrule(
        name = name + "_unity",
        srcs = sources,
        outs = [name + ".unity.cc"],
        cmd = """for file in $(SRCS); do echo "#line 1 \\"$$file\\""; cat $$file; done > $@""",
        testonly = testonly,
    )
    return [name + ".unity.cc"] + [src for src in srcs if src not in sources]

def unity_library(name, srcs, **attributes):
    native.cc_library(name = name, srcs = _joined(name, srcs, attributes.get("testonly")), **attributes)

def unity_test(name, srcs, **attributes):
    native.cc_test(name = name, srcs = _joined(name, srcs, True), **attributes)
