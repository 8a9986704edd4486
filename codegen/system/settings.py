"""The settings that users give in environment variables."""

from os import environ

_names_set = environ._data  # type: ignore[attr-defined]


def setting(name: str) -> str:
    """Return a variable without the spaces around it, or an empty string if it is not set.

    Each large copy reads three of them. For one that is not set, `environ.get` raises and catches
    two exceptions, which takes as long as copying 50 kB.
    """
    return environ[name].strip() if environ.encodekey(name) in _names_set else ""
