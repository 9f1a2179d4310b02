"""CMake projects."""

import re

from treeyard.onboarding.recipes.project import ProjectFiles, Recipe

_HAS_TESTS = re.compile(r"^\s*(add_test|\w+_discover_tests|gtest_add_tests)\s*\(", re.I | re.M)
_OPTION = re.compile(r"^\s*(?:cmake_dependent_)?option\s*\(\s*(\w+)", re.I | re.M)
_TURNS_ON_TESTS = re.compile(r"(\w+_)?(UNIT_?)?TEST(S|ING)?", re.I)
_NOT_A_SWITCH_FOR_TESTS = re.compile(
    r"(^|_)(NO|DISABLE|SKIP|WITHOUT|CUDA|GPU|PERF\w*|LONG|SLOW|INSTALL)_", re.I
)
_NEEDS_MORE_TOOLS = re.compile(r"COVERAGE|SANITI|[ATM]SAN|VALGRIND|FUZZ|BENCH|DOC|TIDY|CUDA", re.I)
_MOST_LISTS = 200


def recipe(project: ProjectFiles) -> Recipe | None:
    if "CMakeLists.txt" not in project.files:
        return None
    lists = sorted((p for p in project.files if p.endswith(("CMakeLists.txt", ".cmake"))), key=len)
    tested = any(_HAS_TESTS.search(project.read(path)) for path in lists[:_MOST_LISTS])
    folder = "cmake-build" if any(path.split("/")[0] == "build" for path in project.files) else "build"
    options = "".join(f" -D{name}=ON" for name in _options(project))
    build = f'cmake -S . -B {folder}{options} && cmake --build {folder} --parallel "$(nproc)"'
    test = f"cd {folder} && ctest --output-on-failure --no-tests=error"
    return Recipe(
        "cmake",
        gates={"build": build} | ({"test": test} if tested else {}),
        review=["CMakeLists.txt", *project.matching("CMakePresets.json")],
        warm=build,
        programs=("cmake",),
        found=["CMake, from CMakeLists.txt"],
    )


def _options(project: ProjectFiles) -> list[str]:
    """Those that build the tests, and those that the repo's automation turns on and never off."""
    chosen = []
    for name in dict.fromkeys(_OPTION.findall(project.text("CMakeLists.txt"))):
        values = {value.upper() for value in re.findall(rf"-D ?{name}(?::BOOL)?=(\w*)", project.automation)}
        always_on = bool(values) and values <= {"ON", "1", "TRUE", "YES"}
        for_tests = _TURNS_ON_TESTS.fullmatch(name) and not _NOT_A_SWITCH_FOR_TESTS.search(name)
        if (always_on or for_tests) and not _NEEDS_MORE_TOOLS.search(name):
            chosen.append(name)
    return chosen
