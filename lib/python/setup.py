# SPDX-License-Identifier: MIT
"""The extension has libweir built in. vendor/ links to its source, which an sdist then holds."""

import subprocess
from glob import glob

from setuptools import Extension, setup

PACKAGES = ["libnl-genl-3.0", "libpcre2-8"]
FOLDERS = ["core", "producer", "consumer", "ext", "ext/filter", "open", "admin"]


def package_flags(which: str) -> list[str]:
    try:
        return subprocess.check_output(["pkg-config", which, *PACKAGES], text=True).split()
    except (OSError, subprocess.CalledProcessError):
        raise SystemExit(
            "Building weir needs pkg-config and the headers of libnl and PCRE2. On Debian:\n"
            "    apt install gcc python3-dev pkg-config libnl-genl-3-dev libpcre2-dev"
        ) from None


native = Extension(
    "weir._native",
    sources=sorted(
        path
        for folder in ["native", *(f"vendor/{name}" for name in FOLDERS)]
        for path in glob(f"{folder}/*.c")
    ),
    depends=glob("native/*.h") + glob("vendor/**/*.h", recursive=True),
    include_dirs=["vendor", "vendor/include", "vendor/formats", "vendor/formats/uapi"],
    define_macros=[("_GNU_SOURCE", "1"), ("_FILE_OFFSET_BITS", "64")],
    extra_compile_args=["-std=gnu11", "-O2", "-g0", "-fvisibility=hidden", *package_flags("--cflags")],
    # Only the module's entry is exported, so another libweir in the process does no harm.
    extra_link_args=["-Wl,--version-script=native/exports.map", *package_flags("--libs")],
    py_limited_api=True,
)

setup(ext_modules=[native], options={"bdist_wheel": {"py_limited_api": "cp311"}})
