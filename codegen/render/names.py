"""Which names an exported function may have."""

import re

MAX_LENGTH = 200

_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char class compl concept
    const consteval constexpr constinit const_cast continue co_await co_return co_yield decltype
    default delete do double dynamic_cast else enum explicit export extern false float for friend
    goto if inline int long mutable namespace new noexcept not not_eq nullptr operator or or_eq
    private protected public register reinterpret_cast requires restrict return short signed sizeof
    static static_assert static_cast struct switch template this thread_local throw true try
    typedef typeid typename typeof typeof_unqual union unsigned using virtual void volatile while
    xor xor_eq
"""

# What the compiler, <stdint.h> and <string.h> define.
_LIBRARY = r"""
    _\w* main linux unix NULL \w+_t (U?INT|SIZE|PTRDIFF|SIG_ATOMIC|WCHAR|WINT)\w*_(MIN|MAX|C|WIDTH)
    mem(c?cpy|move|set|cmp|chr) st[rp]n?(cpy|cat|cmp|len|dup|casecmp) b(cmp|copy|zero) r?index
    str(r?chr|c?spn|coll|xfrm|pbrk|str|tok|error|sep|signal) ffsl?l?
"""

# What templates/ defines outside functions.
_HELPERS = r"""
    min max even_step vec\d+ [fiu]\d+x\d+(_picks)? join\d+ store\d+x\d+ SHUFFLE STREAM FENCE
    MAYBE_UNUSED RARELY PREFETCH STREAM_INT64 STREAM_FENCE (loose_)?chunk stream(_line|_ragged)?
    list_run spread_over prefetch(_lines)? (tile|schedule)(_\d+)? lookahead
    ALWAYS_INLINE BITS CAST CHOOSE SPLAT TIMES_I\d+ zeros convert(\d+(_\d+)?|_row) swap\d+_u\d+
    (saturate|fit_to_double|round_to_odd|(from|to)_(half|brain)|normalize|(de)?quantize|accumulate)\d+
"""


def checked_name(name: str) -> str:
    if not (name.isascii() and name.isidentifier()):
        raise ValueError(
            f"name {name!r} is not a C identifier: letters, digits and _, with no digit first"
        )
    if len(name) > MAX_LENGTH:
        raise ValueError(f"name {name[:20]!r}... is longer than {MAX_LENGTH} characters")
    for patterns, owner in (
        (_KEYWORDS, "a keyword of C or C++"),
        (_LIBRARY, "reserved by C or its library"),
        (_HELPERS, "the name of a helper in the generated C"),
    ):
        if re.fullmatch("|".join(patterns.split()), name):
            raise ValueError(f"name {name!r} is {owner}; choose another")
    return name
