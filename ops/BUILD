load("//bazel:rules.bzl", "python_package")

# CMakeLists.txt gives the reasons for the flags.
cc_library(
    name = "core",
    srcs = glob([
        "base/*.cc",
        "c_api/*.cc",
        "kernels/*.cc",
        "rpc/*.cc",
        "table/*.cc",
    ]),
    hdrs = glob([
        "base/*.h",
        "c_api/*.h",
        "kernels/*.h",
        "rpc/*.h",
        "table/*.h",
    ]),
    copts = [
        "-O3",
        "-ffp-contract=off",
        "-fno-math-errno",
        "-fno-trapping-math",
        "-fno-semantic-interposition",
        "-fopenmp-simd",
    ],
    includes = ["."],
    linkopts = ["-pthread"],
    visibility = ["//tests:__pkg__"],
    alwayslink = True,
)

cc_binary(
    name = "monolith_ops/_monolith_core.so",
    linkopts = ["-Wl,-Bsymbolic"],
    linkshared = True,
    deps = [":core"],
)

cc_library(
    name = "shared_core",
    srcs = [":monolith_ops/_monolith_core.so"],
    hdrs = glob([
        "base/*.h",
        "kernels/*.h",
        "table/*.h",
    ]),
    includes = ["."],
)

# For the tests' emulation. nvcc builds these through CMake.
cc_library(
    name = "cuda",
    textual_hdrs = glob(["cuda/*"]),
    visibility = ["//tests:__pkg__"],
    deps = [":core"],
)

filegroup(
    name = "cuda_sources",
    srcs = glob(["cuda/*.cu"]),
    visibility = ["//tests:__pkg__"],
)

cc_binary(
    name = "monolith_ops/_ops.so",
    srcs = glob(["tf/*.*"]),
    copts = [
        "-fopenmp-simd",
        "-fvisibility=hidden",
    ],
    linkshared = True,
    deps = [
        ":shared_core",
        "@environment//:tensorflow",
    ],
)

python_package(
    name = "monolith_ops",
    data = [
        ":monolith_ops/_monolith_core.so",
        ":monolith_ops/_ops.so",
    ],
    layers = [["tf"]],
    visibility = [
        "//features:__pkg__",
        "//monolith:__pkg__",
        "//ps:__pkg__",
        "//serving:__pkg__",
    ],
    deps = ["//base"],
)
