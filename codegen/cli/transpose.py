"""`transpose`: convert a .npy file, which may be larger than memory."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer
from rich import console, progress

from codegen.cli.options import PERM, parse_integers, parse_size
from codegen.files.transpose import transpose_file
from codegen.quoting import quoted


def transpose(
    source: Annotated[Path, typer.Argument(metavar="IN.npy", help="It is never changed.")],
    destination: Annotated[str, typer.Argument(metavar="OUT.npy", help="It appears once whole.")],
    perm: Annotated[str | None, PERM] = None,
    memory: Annotated[str, typer.Option(help="The most for slabs: 512M, 1.5GiB.")] = "1GB",
    threads: Annotated[int | None, typer.Option(help="The most threads for a slab.")] = None,
) -> None:
    """Transpose a .npy file of any size. Without --perm, the axes are reversed."""
    if destination.endswith(("/", os.sep)):  # `Path` would drop the slash.
        raise ValueError(f"{quoted(destination)} is a folder; name the output file in it")
    axes = None if perm is None else parse_integers(perm, "perm")
    limit = parse_size(memory, "memory")
    terminal = console.Console(stderr=True, quiet=not sys.stderr.isatty())
    columns = progress.BarColumn(), progress.DownloadColumn(), progress.TimeRemainingColumn()
    with progress.Progress(*columns, console=terminal, transient=True) as bar:
        task = bar.add_task("", total=None)
        transpose_file(
            source,
            Path(destination),
            axes,
            memory=limit,
            threads=threads,
            report=lambda done, total: bar.update(task, completed=done, total=total),
        )
