"""Where the cache lies, and whether code from there can be trusted."""

import errno
import os
import stat
from pathlib import Path

from platformdirs import user_cache_dir

from codegen import system
from codegen.build.errors import CompileError
from codegen.build.fingerprint import digest

ROOM_FOR_A_BUILD = 1024 * 1024

FOLDER_SETTINGS = ("CODEGEN_CACHE_DIR", "XDG_CACHE_HOME", "HOME", "TMPDIR")


def cache_folders() -> list[Path]:
    """In order of preference."""
    chosen = chosen_folder()
    return [*filter(None, [chosen]), spare_folder(chosen)]


def chosen_folder() -> Path | None:
    """`CODEGEN_CACHE_DIR`, else the user's cache folder. A user without a home has none."""
    if setting := os.environ.get("CODEGEN_CACHE_DIR"):
        try:
            return Path(os.path.realpath(os.path.expanduser(setting)))
        except FileNotFoundError:  # relative to a working directory that is gone
            return None
    if not (os.path.isabs(os.environ.get("XDG_CACHE_HOME", "")) or _has_home()):
        return None
    return Path(os.path.realpath(user_cache_dir("tensor-codegen", appauthor=False)))


def spare_folder(chosen: Path | None) -> Path:
    """Stands in when `chosen` cannot be written. Its name is steady, so that starts stay warm."""
    name = f"tensor-codegen-{system.user_id()}-{digest(os.fsencode(chosen or ''))[:8]}"
    return system.temporary_folder() / name


def prepare(folder: Path) -> None:
    """Make the folder if need be. `OSError` if no library could be loaded from it."""
    if any("\udc80" <= character <= "\udcff" for character in str(folder)):
        raise OSError(errno.EILSEQ, "cffi cannot open a path that is not valid text")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    require_private(folder)
    if system.is_noexec(folder):
        raise OSError(errno.EPERM, "Mounted noexec")


def require_private(folder: Path) -> None:
    """Whoever can write to the cache can run code as this user. `OSError` if it is no folder."""
    status = folder.lstat()
    if not (stat.S_ISDIR(status.st_mode) or stat.S_ISLNK(status.st_mode)):
        raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), str(folder))
    if status.st_uid != system.user_id():
        problem = f"belongs to user {status.st_uid}, not to user {system.user_id()}"
        remedy = "Take it over with chown, or set"
    elif status.st_mode & system.WRITABLE_BY_OTHERS:
        problem = f"can be written by others (mode {stat.S_IMODE(status.st_mode):o})"
        remedy = "Close it with chmod 700, or set"
    else:
        return
    raise CompileError(
        f"the kernel cache {str(folder)!r} {problem}, so its code is not trusted",
        f"{remedy} CODEGEN_CACHE_DIR to a folder that does not exist yet, which is then made "
        f"private: on a volume, {str(folder / f'user-{system.user_id()}')!r} will do.",
    )


def require_room(workshop: Path) -> None:
    """`OSError` if a build cannot write there. Only trying tells, what with quotas and limits."""
    (workshop / "probe").write_bytes(os.urandom(ROOM_FOR_A_BUILD))


def _has_home() -> bool:
    home = os.path.expanduser("~")
    return os.path.isabs(home) and os.path.isdir(home)
