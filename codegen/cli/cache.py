"""`cache`: look at the compiled kernels on disk."""

import typer

from codegen.build.cache import cache_folder

cache = typer.Typer(help="Look at the compiled kernels on disk.")


@cache.command()
def info() -> None:
    """Print where the cache is, and how many kernels it holds."""
    folder = cache_folder()
    print(f"{folder}: {len(list(folder.glob('*.so')))} kernels")
