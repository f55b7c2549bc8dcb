load("//bazel:rules.bzl", "python_package")

python_package(
    name = "monolith_streaming",
    data = glob(["*/logs.*"]),
    layers = [
        ["local"],
        ["flink"],
    ],
    visibility = [
        "//monolith:__pkg__",
        "//serving:__pkg__",
    ],
)
