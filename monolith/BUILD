load("//bazel:rules.bzl", "python_package")

python_package(
    name = "monolith",
    layers = [
        ["cli"],
        ["cluster", "online", "operations"],
        ["job"],
        ["training"],
        ["report"],
        ["learner"],
        ["inference"],
        ["quality", "tower", "warm_start"],
        ["data", "models"],
    ],
    visibility = [
        "//benchmarks:__pkg__",
        "//deploy:__pkg__",
        "//tests:__pkg__",
    ],
    deps = [
        "//base",
        "//features",
        "//ops",
        "//ps",
        "//serving",
        "//streaming",
    ],
)
