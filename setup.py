"""Builds the compiled modules. Everything else about the package is in pyproject.toml.

FASTSVM_CHECKED=1 turns on bounds checks.
FASTSVM_SANITIZE names sanitizers, as in "address,undefined".
"""

import os
import platform
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

VECTOR = Path("fastsvm/_native")
HEADERS = [str(path) for path in sorted(VECTOR.glob("*.h*"))]
CHECKED = os.environ.get("FASTSVM_CHECKED") == "1"
SANITIZE = os.environ.get("FASTSVM_SANITIZE")
X86_SETS = {
    "avx2": ["-mavx2", "-mfma"],
    "avx512": ["-mavx512f", "-mavx512dq", "-mavx512vl", "-mavx512bw", "-mfma"],
}
if sys.platform == "darwin":
    # A universal Python would compile for two architectures at once, which share no vector flags.
    os.environ.setdefault("ARCHFLAGS", f"-arch {platform.machine()}")


def instruction_sets() -> dict[str, list[str]]:
    target = os.environ.get("ARCHFLAGS", "").strip() or sysconfig.get_platform()
    return {"baseline": []} | (X86_SETS if target.endswith(("x86_64", "amd64")) else {})


class BuildExtensions(build_ext):
    """Compiles loops.cpp once for each instruction set, and links them into `_native.loops`."""

    def build_extensions(self) -> None:
        # The fixed rounding of every operation is what makes results repeatable.
        flags = ["-ffp-contract=off", "-fno-math-errno", "-O3"]
        links = []
        if self.compiler.compiler_type == "msvc":
            self.compiler.initialize()
            self.compiler.cc = "clang-cl"  # MSVC itself has no vector extensions
            flags = ["/std:c++17", "/EHsc", *(f"/clang:{flag}" for flag in flags)]
        else:
            links += ["-pthread", *([f"-fsanitize={SANITIZE}"] if SANITIZE else [])]
            flags += ["-std=c++17", "-fvisibility=hidden", "-g0", "-Wno-uninitialized", *links]
            if SANITIZE:
                # Instrumenting the unrolled tiles would take minutes.
                flags += ["-O1", "-g1", "-fno-sanitize-recover=all", "-DUNROLL="]
        if CHECKED:
            flags.append("-D_GLIBCXX_ASSERTIONS")

        def compile_loops(name: str, set_flags: list[str]) -> str:
            (compiled,) = self.compiler.compile(
                [str(VECTOR / "loops.cpp")],
                output_dir=os.path.join(self.build_temp, name),
                macros=[("LOOPS", f"{name}_loops")],
                extra_postargs=flags + set_flags,
            )
            return compiled

        for extension in self.extensions:
            extension.extra_compile_args += flags
            extension.extra_link_args += links
        (loops,) = (each for each in self.extensions if each.name.endswith(".loops"))
        loops.sources.append(str(VECTOR / "dispatch.cpp"))
        loops.depends.append(str(VECTOR / "loops.cpp"))
        built = Path(self.get_ext_fullpath(loops.name))
        newest = max(Path(path).stat().st_mtime for path in loops.sources + loops.depends)
        if self.force or not built.exists() or built.stat().st_mtime < newest:
            sets = instruction_sets()
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                loops.extra_objects += pool.map(compile_loops, sets, sets.values())
        self.parallel = self.parallel or os.cpu_count()
        super().build_extensions()


extensions = [
    Extension(
        ".".join(path.with_suffix("").parts),
        [path.as_posix()],
        include_dirs=[str(VECTOR)],
        depends=HEADERS,
        language="c++",
    )
    for path in sorted(Path("fastsvm").rglob("*.pyx"))
]
directives = {
    "language_level": 3,
    "boundscheck": CHECKED,
    "initializedcheck": CHECKED,
    "wraparound": False,
    "cdivision": True,
    "cpow": True,
    "auto_pickle": False,
}
setup(
    ext_modules=cythonize(
        extensions,
        compiler_directives=directives,
        build_dir="build/checked" if CHECKED else "build/cython",
    ),
    cmdclass={"build_ext": BuildExtensions},
)
