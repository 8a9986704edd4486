"""The settings that users give in environment variables."""

import os


def setting(name: str) -> str:
    """Return a variable without the spaces around it, or an empty string if it is not set.

    Each large copy reads three of them. For one that is not set, `os.environ.get` raises and
    catches two exceptions, which takes as long as copying 50 kB. So its dict is asked first,
    unless the program has put a mapping of its own in its place.
    """
    environ = os.environ
    if type(environ) is os._Environ and environ.encodekey(name) not in environ._data:  # type: ignore[attr-defined]
        return ""
    return environ.get(name, "").strip()
