"""The views in exported access headers, held against the offsets that `Layout` gives."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import codegen as cg
from tests.corpus.toolchains import CLANG_SANITIZED, GCC_SANITIZED
from tests.support.arrays import shapes
from tests.support.c_programs import WARNINGS, succeeds
from tests.support.effort import examples, slow_but
from tests.support.layouts import any_strides, layouts

ITEMS = {"u1": "uint8_t", "i2": "int16_t", "f4": "float", "f8": "double", "V3": "{name}_item"}
UNUSUAL = [
    cg.Layout((), "f8"),
    cg.Layout((3, 0), "u1", axes="NC", order="NC4c"),
    cg.Layout((19, 7, 2), "i2", axes="OIW", order="OIW4i16o4i"),
    cg.Layout((5, 3), "f4", axes="CW", order="2cCW1c"),
]

# The buffer starts at an odd address and ends where its allocation does, for the sanitisers.
CHECK = """
static void check_{name}(void)
{{
    static const int64_t offsets[] = {{{offsets}}};
    static const int64_t shape[] = {{{shape}}}, strides[] = {{{strides}}};
    const int64_t *offset = offsets;
    char *const memory = (char *)calloc({nbytes} + 1, 1), *const buffer = memory + 1;
    const {name}_view view = {name}_view_of(buffer{sizes});
    {loops} {{
        {item} value, got, read;
        memset(&value, (int)(1 + (offset - offsets) % 100), sizeof value);
        assert((char *){name}_at(view{index}) == buffer + *offset);
        {name}_set(view{index}, value);
        assert(!memcmp(buffer + *offset++, &value, sizeof value));
        got = {name}_get(view{index}), read = {name}_read(buffer{index}{sizes});
        assert(!memcmp(&got, &value, sizeof value) && !memcmp(&read, &value, sizeof value));
    }}
    assert(offset - offsets == {count});
    (void)shape, (void)strides;
    free(memory);
}}
"""


def random_layouts():
    """Return pairs of a fixed layout and one that leaves some of its sizes to run time."""
    pairs = []

    @settings(max_examples=examples(160))
    @given(data=st.data(), shape=shapes(150, 4), dtype=st.sampled_from(list(ITEMS)))
    def collect(data, shape, dtype):
        layout = data.draw(layouts(shape, dtype))
        if not layout.order and data.draw(st.booleans()):
            layout = data.draw(any_strides(layout, may_repeat=True))

        def hidden(sizes):
            return sizes and [data.draw(st.sampled_from([size, None])) for size in sizes]

        pairs.append((layout, replace(layout, shape=hidden(shape), strides=hidden(layout.strides))))

    collect()
    return pairs


def check_of(name, layout, served):
    offsets = [layout.offset(index) for index in np.ndindex(layout.shape)]
    arrays = {"offsets": offsets, "shape": layout.shape, "strides": layout.strides or ()}
    return CHECK.format(
        name=name,
        item=ITEMS[layout.dtype.str[1:]].format(name=name),
        nbytes=layout.nbytes,
        count=len(offsets),
        sizes="".join(f", {n}" for n in ("shape", "strides") if None in (getattr(served, n) or ())),
        index="".join(f", i{axis}" for axis in range(layout.rank)),
        loops="".join(
            f"for (int i{n} = 0; i{n} < shape[{n}]; i{n}++) " for n in range(layout.rank)
        ),
        **{key: ", ".join(map(str, (*values, 0))) for key, values in arrays.items()},
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """It holds the headers of many layouts, and one program that checks them all."""
    folder, lines = tmp_path_factory.mktemp("views"), ["#include <assert.h>", "#include <stdlib.h>"]
    pairs = [(layout, layout) for layout in UNUSUAL] + random_layouts()
    pairs += [(layout, replace(layout, shape=[None] * layout.rank)) for layout in UNUSUAL]
    for number, (layout, served) in enumerate(pairs):
        cg.access_kernel(served).export(folder, name := f"layout{number}")
        lines += [f'#include "{name}.h"', check_of(name, layout, served)]
    lines += ["int main(void) {", *(f"check_layout{n}();" for n in range(len(pairs))), "}\n"]
    (folder / "main.c").write_text("\n".join(lines))
    return folder


@pytest.mark.parametrize(
    "toolchain", slow_but([GCC_SANITIZED], [GCC_SANITIZED, CLANG_SANITIZED]), ids=lambda t: t.name
)
def test_a_view_reaches_each_item_where_its_layout_says(folder, toolchain):
    toolchain.require()
    flags = *toolchain.flags, *WARNINGS, "-std=c99", "-pedantic"
    succeeds(*toolchain.command, *flags, "main.c", "-o", "main", folder=folder)
    succeeds(folder / "main")


@pytest.mark.parametrize(
    "command",
    [
        "g++ -x c++ -std=c++11 main.c",
        "clang++ -x c++ -std=c++11 main.c",
        "gcc -std=c99 -Wconversion -Wcast-qual -Wshadow all.c",
        "clang -std=c99 -Wconversion -Wcast-qual -Wshadow -U__GNUC__ all.c",
    ],
)
def test_it_compiles_without_warnings(folder, command):
    if not shutil.which(command.split()[0]):
        pytest.skip(f"needs {command.split()[0]}")
    sources = sorted(folder.glob("layout*.c"))
    (folder / "all.c").write_text("".join(f'#include "{path.name}"\n' for path in sources))
    succeeds(*command.split(), *WARNINGS, "-pedantic", "-fsyntax-only", folder=folder)


def test_sources_and_headers_fit_the_page(folder):
    axes = "ABCDEFGH"
    wide = cg.Layout([None] * 8, "c16", axes=axes, order=f"{axes}16a16b")
    strided = cg.Layout([None] * 8, "f4", strides=[None] * 8)
    kernels = list(map(cg.access_kernel, (wide, strided)))
    texts = [kernel.emit("a_rather_long_kernel_name") for kernel in kernels]
    for number, kernel in enumerate(kernels):
        kernel.export(folder, f"a_rather_long_kernel_name{number}", optimize="size")
    texts += [path.read_text() for path in folder.glob("[al]*.[ch]")]
    assert [line for text in texts for line in text.splitlines() if len(line) > 120] == []
