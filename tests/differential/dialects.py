"""SQL that the engines spell differently, or that DuckDB gives another meaning than PostgreSQL does."""

import re

INNERMOST = re.compile("«([^«»¦]*)¦([^«»¦]*)»")
MOST_SCALE = 24

# PostgreSQL's functions, in terms of DuckDB's.
MACROS = [
    "pg_substr(s, start, n) AS substr(s, greatest(start, 1), greatest(n + least(start, 1) - 1, 0))",
    "pg_upper(s) AS upper(replace(s, 'ß', 'SS'))",
    "pg_reverse(s) AS CASE WHEN s = '' THEN '' "
    "ELSE array_to_string(list_reverse(regexp_extract_all(s, '(?s).')), '') END",
    "named_struct(_n, n, _s, s) AS {'n': n, 's': s}",
    "digits(x) AS CAST(replace(CAST(x AS VARCHAR), '.', '') AS HUGEINT)",
    *(
        f"mod_{scale}(a, b) AS CAST(digits(CAST(a AS DECIMAL(38, {scale}))) "
        f"% digits(CAST(b AS DECIMAL(38, {scale}))) AS DECIMAL(38, 0)) * {10**-scale:.{scale}f}"
        for scale in range(MOST_SCALE + 1)
    ),
]


def either(ours: str, theirs: str) -> str:
    """Text that is `ours` for Basalt and `theirs` for DuckDB. Both may hold more of it."""
    return f"«{ours}¦{theirs}»"


def spelled(text: str, for_duckdb: bool = False) -> str:
    while "«" in text:
        text = INNERMOST.sub(r"\2" if for_duckdb else r"\1", text)
    return text
