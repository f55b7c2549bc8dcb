load("//bazel:rules.bzl", "python_package")

python_package(
    name = "monolith_serving",
    layers = [
        ["roles"],
        ["api"],
        ["ranker"],
        ["quality", "replica"],
        ["retrieval"],
        ["scoring"],
    ],
    protos = glob(["*/*.proto"]),
    visibility = [
        "//monolith:__pkg__",
    ],
    deps = [
        "//base",
        "//features",
        "//ops",
        "//ps",
        "//streaming",
    ],
)
