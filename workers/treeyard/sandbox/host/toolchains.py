"""Finds the folders that the programs on PATH need, and no more of what lies around them."""

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from treeyard.sandbox.host.environment import CERTIFICATES, TOOL_FOLDERS

_LIBRARIES = ("/lib", "/lib32", "/lib64", "/libx32")
SYSTEM = tuple(map(Path, ("/usr", "/bin", "/sbin", *_LIBRARIES, "/opt", "/nix/store", "/gnu/store", "/snap")))
_TOO_WIDE = frozenset(
    map(Path, ("/etc", "/home", "/mnt", "/run", "/srv", "/tmp", "/var", "/var/lib", "/var/tmp"))
)
_VERSION_MANAGERS = (
    ("PYENV_ROOT", ".pyenv", "pyenv"),
    ("RBENV_ROOT", ".rbenv", "rbenv"),
    ("NODENV_ROOT", ".nodenv", "nodenv"),
    ("ASDF_DATA_DIR", ".asdf", "asdf"),
    ("MISE_DATA_DIR", ".local/share/mise", "mise"),
    ("VOLTA_HOME", ".volta", "volta"),
    ("RUSTUP_HOME", ".rustup", "rustup"),
    ("PNPM_HOME", ".local/share/pnpm", "pnpm"),
)
"""The variable that names its folder, its default under the operator's home, and its program."""
_VERSION_FILES = {"ASDF_DATA_DIR": ".tool-versions", "MISE_DATA_DIR": ".config/mise/config.toml"}
_SIGNS_OF_A_TOOLCHAIN = ("lib", "lib64", "libexec", "pkg/tool", "conda-meta")
_SIGNS_OF_A_PROJECT = (".git", ".env", ".hg", "treeyard.toml")
_PARTS_OF_A_PREFIX = ("lib", "lib64", "libexec", "include")


def under(path: Path, folders: Iterable[Path]) -> bool:
    """Whether it is, or lies in, one of them. Several times faster than `is_relative_to`."""
    return f"{path}/".startswith(tuple([f"{folder}/".replace("//", "/") for folder in folders]))


def real(path: str | Path) -> Path:
    return Path(os.path.realpath(path))


class Toolchains:
    """What the worker's PATH leads to. Of a closed folder, only a virtual environment in it is taken."""

    def __init__(self, environ: Mapping[str, str], home: Path, closed: Iterable[Path]) -> None:
        self.home = home
        self._closed = tuple(closed)
        self.paths: set[Path] = set()
        """To be shown, with the links that lead to them."""
        self.venvs: set[Path] = set()
        self.env: dict[str, str] = {}
        self.home_files: dict[str, str] = {}
        """What a private HOME needs, for these programs to find their parts."""
        self._seen: set[Path] = set()
        entries = [Path(entry) for entry in environ.get("PATH", os.defpath).split(":") if entry[:1] == "/"]
        if "WSL_DISTRO_NAME" in environ:
            # Windows programs cannot start in the sandbox, and their folders are slow to read.
            entries = [entry for entry in entries if not re.match(r"/mnt/[a-z]/", str(entry))]
        folders = [folder for folder in dict.fromkeys(entries) if self._may_show(folder)]
        self.env["PATH"] = ":".join(map(str, folders)) or os.defpath
        for folder in folders:
            self._add_programs_in(folder)
        self._add_version_managers(environ, folders)
        for name, value in environ.items():
            if name.upper() in CERTIFICATES | TOOL_FOLDERS:
                for word in {value, *re.split(r"[:\s]", value)}:
                    if word[:1] == "/":
                        self.add(Path(word))

    def add(self, path: Path) -> None:
        if os.path.exists(path) and (found := real(path)) not in _TOO_WIDE and not under(self.home, [found]):
            self.paths.add(path)

    @property
    def pythons(self) -> set[Path]:
        """The folders that may hold installed Python packages."""
        found = {
            Path("/usr/local"),
            *(real(path.parent if path.name == "lib" else path) for path in self.paths),
        }
        if pyenv := self.env.get("PYENV_ROOT"):
            found |= set(real(pyenv).glob("versions/*"))
        return found

    def _may_show(self, folder: Path) -> bool:
        return not under(real(folder), self._closed) or os.path.exists(folder.parent / "pyvenv.cfg")

    def _add_programs_in(self, folder: Path) -> None:
        self._add_prefix_of(folder)
        system = under(real(folder), SYSTEM)
        if system and real(folder) != folder and under(folder, SYSTEM[:3]):
            return
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_symlink():
                    target = os.readlink(entry)
                    if not system or (target[:1] == "/" and not target.startswith(("/usr", "/etc", "/bin"))):
                        self.add_program(Path(entry))
                elif not system and folder.name != "shims" and entry.is_file():
                    self._add_interpreter_of(Path(entry))

    def add_program(self, link: Path) -> None:
        program = real(link)
        runnable = os.path.isfile(program) and os.access(program, os.X_OK)
        if link in self._seen or not runnable or not self._may_show(program.parent):
            return
        self._seen.add(link)
        self.add(link)
        if "node_modules" in program.parts:
            self.add(Path(*program.parts[: program.parts.index("node_modules") + 1]))
        elif program.parent.name in ("bin", "sbin"):
            self._add_prefix_of(program.parent)
        else:
            for shelf in (self.home / ".local/share", self.home / ".local/opt"):
                if under(program.parent.parent, [shelf]):
                    self.add(program.parent)
        self._add_interpreter_of(program)

    def _add_interpreter_of(self, script: Path) -> None:
        with suppress(OSError), script.open("rb", buffering=0) as file:
            if line := re.match(rb"#! ?(/\S+)", file.read(256)):
                interpreter = Path(os.fsdecode(line[1]))
                if not under(interpreter, SYSTEM) and self._may_show(interpreter.parent):
                    self._add_prefix_of(interpreter.parent)
                    self.add_program(interpreter)

    def _add_prefix_of(self, folder: Path) -> None:
        """Take a folder of programs, and the installation around it if that is what it is."""
        if folder in self._seen:
            return
        self._seen.add(folder)
        self.add(folder)
        prefix = real(folder).parent
        if os.path.exists(prefix / "pyvenv.cfg"):
            self.venvs.add(prefix)
            self._add_whole(prefix)
            for python in (prefix / "bin").glob("python*"):
                self.add_program(python)
            with suppress(OSError):
                config = (prefix / "pyvenv.cfg").read_text(errors="replace")
                if base := re.search(r"^home *= *(/.*?)\s*$", config, re.MULTILINE):
                    self._add_prefix_of(Path(base[1]))
        elif folder.name == ".bin" and prefix.name == "node_modules":
            self.add(prefix)
        elif folder.name not in ("bin", "sbin", "condabin") or under(self.home, [prefix]):
            return
        elif prefix.name == ".local":
            self.add(prefix / "lib")
            for packages in prefix.glob("lib/python*/site-packages"):
                line = f"import site; site.addsitedir({str(packages)!a})\n"
                self.home_files[f"{packages.relative_to(prefix.parent)}/treeyard-operator.pth"] = line
        elif any(os.path.exists(prefix / sign) for sign in _SIGNS_OF_A_TOOLCHAIN):
            self._add_whole(prefix)

    def _add_whole(self, prefix: Path) -> None:
        """All of an installation, unless it is also somebody's project."""
        if under(prefix, self._closed) and prefix not in self.venvs:
            return
        if prefix in self._closed or any(os.path.exists(prefix / sign) for sign in _SIGNS_OF_A_PROJECT):
            for part in (*_PARTS_OF_A_PREFIX, "pyvenv.cfg", "Cellar", "opt"):
                self.add(prefix / part)
        else:
            self.add(prefix)

    def _add_version_managers(self, environ: Mapping[str, str], folders: list[Path]) -> None:
        for variable, default, program in _VERSION_MANAGERS:
            root = Path(environ.get(variable) or self.home / default)
            used = any(under(folder, [root]) or os.path.exists(folder / program) for folder in folders)
            if used and root.is_absolute() and os.path.isdir(root):
                self.add(root)
                self.env[variable] = str(root)
                if variable in _VERSION_FILES:
                    self._add_versions(_VERSION_FILES[variable])

    def _add_versions(self, name: str) -> None:
        """Carry over which versions are the default, and nothing else that the file may hold."""
        with suppress(OSError):
            text = (self.home / name).read_text(errors="replace")
            if name.endswith(".toml"):
                table = re.search(r"^\[tools\].*?(?=^\[|\Z)", text, re.MULTILINE | re.DOTALL)
                text = table[0] if table else ""
            self.home_files[name] = text
