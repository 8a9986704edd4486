"""Check that the name of an exported function cannot clash with another name in C or C++."""

import re

from codegen.quoting import quoted

MAX_LENGTH = 200
GUARD_PREFIX = "TENSOR_CODEGEN_"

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

# Patterns for the names that the compiler, <stdint.h> and <string.h> define.
_LIBRARY = r"""
    _\w* main linux unix NULL \w+_t (U?INT|SIZE|PTRDIFF|SIG_ATOMIC|WCHAR|WINT)\w*_(MIN|MAX|C|WIDTH)
    mem(c?cpy|move|set|cmp|chr) st[rp]n?(cpy|cat|cmp|len|dup|casecmp) b(cmp|copy|zero) r?index
    str(r?chr|c?spn|coll|xfrm|pbrk|str|tok|error|sep|signal) ffsl?l? std
"""

# Functions of the C library. Compilers have many built in, and a kernel would replace the others.
_FUNCTIONS = r"""
    (c?(a?(sin|cos|tan)h?|exp|log|pow|sqrt|abs)|atan2|exp(2|10|m1)|log(2|10|1p|b)|cbrt|hypot)[fl]?
    (ceil|floor|trunc|l{0,2}(round|rint)|nearbyint|f(abs|ma|max|min|mod|dim)|remainder)[fl]?
    (frexp|ldexp|modf|scalbl?n|copysign|nan|erfc?|[lt]?gamma|conj|c(arg|imag|proj|real)|[jy][01n])[fl]?
    l{0,2}div l{1,2}abs is(alnum|alpha|blank|digit|lower|upper|space|print|nan|inf) to(lower|upper)
    (m|c|re|aligned_)alloc alloca free abort exit atexit assert errno qsort bsearch s?rand random
    v?(f|s|sn)?(printf|scanf) f?(put|get)[cs] (put|get)char f(open|close|read|write|flush|seek)
    std(in|out|err) remove rename system getenv raise open close read write fork select
"""

# Standard headers, which NAME.h would hide. Some file systems ignore case.
_HEADERS = r"""
    (?i:assert|complex|ctype|endian|errno|features|fenv|float|inttypes|limits|locale|math|memory)
    (?i:pthread|sched|setjmp|signal|strings?|tgmath|threads|time|uchar|unistd|wchar|wctype)
    (?i:std(align|arg|atomic|bool|def|int|io|lib))
"""

# The macros and vector types of the generated C. All its other names start with the kernel's name.
_HELPERS = r"""
    vec\d+ [fiu]\d+x\d+(_picks)? (ZIP_LOW|ZIP_HIGH|MIX\d+)_[fu]\d+x\d+ SHUFFLE HAS_STRUCTURES
    (ALWAYS|NEVER)_INLINE MAYBE_UNUSED RARELY PREFETCH FENCE NONTEMPORAL(16|_INT64|_FENCE)?
    BITS CAST CHOOSE SPLAT FOR_(PIECES|TILES)
"""

# The names that Python.h and cffi's wrappers define around a kernel in an extension module.
_EXTENSION = r"Py[A-Z_]\w* self args (arg|x)\d+ datasize large_args_free"


def checked_name(name: str) -> str:
    if not isinstance(name, str):
        raise TypeError(f"name {quoted(name)} is not a string")
    if not (name.isascii() and name.isidentifier()):
        raise ValueError(
            f"name {quoted(name)} is not a C identifier: letters, digits and _, with no digit first"
        )
    if len(name) > MAX_LENGTH:
        raise ValueError(f"name {name[:20]!r}... is longer than {MAX_LENGTH} characters")
    for patterns, owner in (
        (_KEYWORDS, "a keyword of C or C++"),
        (_LIBRARY, "reserved by C or its library"),
        (_FUNCTIONS, "reserved by C or its library"),
        (_HEADERS, "that of a standard header"),
        (rf"{_HELPERS} {_EXTENSION} {GUARD_PREFIX}\w*", "the name of a helper in the generated C"),
    ):
        if re.fullmatch("|".join(patterns.split()), name):
            raise ValueError(f"name {quoted(name)} is {owner}; choose another")
    return name
