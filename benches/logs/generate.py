#!/usr/bin/env python3
"""Generate the web log that the queries in this folder read, and load it into a Basalt database.

Every value is a hash of the seed and the row's number, so the table does not depend on the number of
threads. It covers four weeks in order of time, with a daily rhythm. Users, pages, sites and browsers each
have a few popular values and a long tail.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb

ROOT = Path(__file__).resolve().parent.parent.parent

FILE_ROWS = 1 << 20

# `draw` is uniform in [0, 1). Each `purpose` is an independent stream.
# `zipf` is in [0, size), and gives the n-th value a share in proportion to 1 / n.
MACROS = """
CREATE MACRO draw(key, purpose) AS (hash(hash(key) // 2 + hash(purpose, {seed}) // 2) >> 11) / 2 ** 53;
CREATE MACRO zipf(key, purpose, size) AS floor((size + 1) ** draw(key, purpose))::BIGINT - 1;
CREATE MACRO favour(key, purpose, choices) AS choices[1 + zipf(key, purpose, len(choices))];
CREATE MACRO word(key, purpose) AS favour(key, purpose, [
    'shoes', 'garden', 'coffee', 'laptop', 'jacket', 'lamp', 'camera', 'guitar', 'bicycle', 'tent', 'kettle',
    'novel', 'puzzle', 'sofa', 'watch', 'drill', 'helmet', 'blanket', 'printer', 'café', 'backpack', 'mirror'
]);
"""

LOG = """
WITH visits AS (
    -- Eight requests share a session, spread among those of 63 others.
    SELECT i, i // 512 * 64 + i % 64 AS session_id, 28 * i / {rows} AS day
    FROM range({first}, {end}) AS t(i)
), requests AS (
    SELECT *,
        floor(draw(session_id, 'user') ** 3 * ({rows} // 10 + 1))::BIGINT AS visitor,
        zipf(i, 'page', {rows} // 5 + 1) AS page,
        draw(page, 'section') AS section,
        draw(i, 'status') AS luck,
        CASE
            WHEN luck < 0.01 + 0.2 * (draw(floor(day * 24)::INTEGER, 'outage') < 0.02)::INTEGER
                THEN favour(i, 'failure', [500, 503, 502, 504])
            WHEN luck > 0.97 OR draw(page, 'gone') < 0.02 THEN favour(i, 'refusal', [404, 403, 400, 429])
            WHEN luck > 0.87 THEN favour(i, 'redirect', [304, 302, 301])
            ELSE 200
        END AS status
    FROM visits
)
SELECT
    i AS request_id,
    -- The wave is too gentle to reverse time. It crowds the rows around noon.
    TIMESTAMP '2024-03-04' + to_microseconds(((day + 0.1 * sin(2 * pi() * day)) * 86400e6)::BIGINT) AS ts,
    CASE WHEN draw(visitor, 'anonymous') > 0.15 THEN (hash(visitor, {seed}) >> 16)::BIGINT END AS user_id,
    session_id,
    format('10.{{}}.{{}}.{{}}', visitor // 65536 % 256, visitor // 256 % 256, visitor % 256) AS client_ip,
    favour(visitor, 'country', [
        'US', 'IN', 'DE', 'BR', 'GB', 'JP', 'FR', 'CA', 'MX', 'ES', 'IT', 'AU', 'KR', 'NL', 'PL', 'SE', 'NG'
    ]) AS country,
    CASE WHEN section >= 0.85 THEN favour(i, 'method', ['GET', 'POST', 'PUT', 'DELETE']) ELSE 'GET' END
        AS method,
    'https://shop.example.com/' || CASE
        WHEN section < 0.45 THEN format('product/{{}}/{{}}-{{}}', word(page, 'a'), word(page, 'b'), page)
        WHEN section < 0.60 THEN format('search?q={{}}+{{}}&n={{}}', word(page, 'a'), word(page, 'b'), page)
        WHEN section < 0.78
            THEN format('static/{{:x}}.{{}}', hash(page), favour(page, 'file', ['jpg', 'js', 'css', 'png']))
        WHEN section < 0.85 THEN format('blog/how-to-choose-a-{{}}-{{}}', word(page, 'a'), page)
        ELSE format('api/v2/{{}}/{{}}', favour(page, 'call', ['cart', 'stock', 'reviews', 'checkout']), page)
    END || CASE
        WHEN section < 0.45 AND draw(i, 'campaign') < 0.1
            THEN '?utm_source=' || favour(session_id, 'source', ['mail', 'social', 'partner', 'banner'])
        ELSE ''
    END AS url,
    status::SMALLINT AS status,
    CASE
        WHEN status = 304 THEN 0
        WHEN status <> 200 THEN 200 + 600 * draw(i, 'size')
        ELSE exp(6 + 4 * (draw(page, 'size') + draw(page, 'bulk'))) * (1 + 0.1 * draw(i, 'size'))
    END::BIGINT AS bytes,
    (3 + (CASE WHEN status >= 500 THEN 900 ELSE 25 END) / (1.001 - draw(i, 'wait')) ** 0.6)::INTEGER
        AS latency_ms,
    status = 304 OR draw(i, 'cache') < 3 / ln(page + 25) AS cached,
    CASE
        WHEN draw(i, 'referrer') < 0.3 THEN NULL
        WHEN draw(i, 'referrer') < 0.5 THEN 'https://shop.example.com/category/' || word(i, 'category')
        WHEN draw(i, 'referrer') < 0.75
            THEN format('https://search.example.org/?q={{}}+{{}}', word(page, 'a'), word(session_id, 'b'))
        ELSE format('https://site{{}}.example.net/post/{{}}', zipf(i, 'site', 20000), zipf(i, 'post', 200))
    END AS referrer,
    CASE
        WHEN draw(visitor, 'robot') < 0.06 THEN format(
            'Mozilla/5.0 (compatible; {{}}/2.{{}})',
            favour(visitor, 'robot name', ['SearchBot', 'pricebot', 'ArchiveCrawler']), visitor % 4
        )
        ELSE format(
            'Mozilla/5.0 ({{}}) {{}}/{{}}.0.{{}}',
            favour(visitor, 'system', [
                'Linux; Android 14; Mobile', 'Windows NT 10.0; Win64; x64',
                'iPhone; CPU iPhone OS 17_3 like Mac OS X; Mobile', 'Macintosh; Intel Mac OS X 10_15_7',
                'X11; Linux x86_64'
            ]),
            favour(visitor, 'browser', ['Chrome', 'Safari', 'Firefox', 'Edge']),
            122 - zipf(visitor, 'version', 30), zipf(visitor, 'build', 40)
        )
    END AS user_agent
FROM requests
"""


def write_parquet(folder: Path, rows: int, seed: int) -> None:
    """A file for each million rows, several at once, since DuckDB reads a `range` on one thread."""

    def write(first: int) -> None:
        query = LOG.format(rows=rows, seed=seed, first=first, end=min(rows, first + FILE_ROWS))
        with duckdb.connect(config={"threads": 1}) as connection:
            connection.execute(MACROS.format(seed=seed))
            connection.execute(
                f"COPY ({query}) TO ? (FORMAT parquet)", [str(folder / f"{first:012}.parquet")]
            )

    folder.mkdir()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(write, range(0, rows, FILE_ROWS)))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("database", type=Path, help="created if missing; its table `logs` is replaced")
    add("--rows", type=int, default=100_000_000, metavar="N", help="default: 100 million")
    add("--seed", type=int, default=0, metavar="N")
    add("--basalt", type=Path, default=ROOT / "target/release/basalt", metavar="FILE", help="the binary")
    args = parser.parse_args()
    if args.rows < 1:
        parser.error("--rows must be at least 1")
    if not args.basalt.is_file():
        parser.error(f"there is no binary at {args.basalt}; build it, or give --basalt")
    try:
        # Beside the database, because the usual temporary folder may be too small.
        with tempfile.TemporaryDirectory(
            prefix="basalt-logs-", dir=args.database.absolute().parent
        ) as folder:
            files = Path(folder, "logs")
            write_parquet(files, args.rows, args.seed)
            subprocess.run([args.basalt.absolute(), "load", args.database, files, "--replace"], check=True)
    except subprocess.CalledProcessError:
        sys.exit("error: Basalt could not load the table; the cause is printed above")
    except (OSError, duckdb.Error) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
