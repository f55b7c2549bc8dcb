load("//bazel:rules.bzl", "python_package")

python_package(
    name = "monolith_features",
    layers = [["stateful"]],
    visibility = [
        "//monolith:__pkg__",
        "//serving:__pkg__",
    ],
    deps = [
        "//base",
        "//ops",
    ],
)
