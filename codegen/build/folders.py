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
    """Return the chosen folder if there is one, and then a fallback among the temporary files."""
    chosen = _chosen_folder()
    # The fallback's name is the same each time, so that later processes find their kernels.
    name = f"tensor-codegen-{system.user_id()}-{digest(os.fsencode(chosen or ''))[:8]}"
    return [*filter(None, [chosen]), system.temporary_folder() / name]


def _chosen_folder() -> Path | None:
    """Return `CODEGEN_CACHE_DIR`, or else the user's cache folder, which needs a home."""
    if setting := os.environ.get("CODEGEN_CACHE_DIR"):
        try:
            return Path(os.path.realpath(os.path.expanduser(setting)))
        except FileNotFoundError:  # It is relative to a working directory that is gone.
            return None
    has_home = os.path.isabs(home := os.path.expanduser("~")) and os.path.isdir(home)
    if not (has_home or os.path.isabs(os.environ.get("XDG_CACHE_HOME", ""))):
        return None
    return Path(os.path.realpath(user_cache_dir("tensor-codegen", appauthor=False)))


def prepare(folder: Path) -> None:
    """Make the folder if need be. Raise `OSError` if no library could be loaded from it."""
    if any("\udc80" <= character <= "\udcff" for character in str(folder)):
        raise OSError(errno.EILSEQ, "cffi cannot open a path that is not valid text")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    require_private(folder)
    if system.is_noexec(folder):
        raise OSError(errno.EPERM, "Mounted noexec")


def require_private(folder: Path) -> None:
    """Refuse a folder that others can write, since they could then run code as this user."""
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


def require_room(folder: Path) -> None:
    """Raise `OSError` if a build has no room. With quotas and limits, only writing can tell."""
    (folder / "probe").write_bytes(os.urandom(ROOM_FOR_A_BUILD))
