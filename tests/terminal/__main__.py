"""The shell as a person at a terminal meets it.

Usage: python tests/terminal BASALT [unittest's arguments]
"""

import sys
import tempfile
import unittest
from pathlib import Path

from wcwidth import wcswidth

from terminal import PROMPT, Terminal

BASALT = str(Path(sys.argv.pop(1)).resolve())
SALES = 'CREATE TABLE sales (item VARCHAR, units INTEGER, "Unit price" DECIMAL(7, 2));'
ENDLESS = "generate_series(1, 1000000000000) AS s(value)"
CTRL_C, CTRL_D, UP, HOME = "\x03", "\x04", "\x1b[A", "\x01"


class Case(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def start(self, command, **settings):
        terminal = Terminal(command, self.folder, **settings)
        self.addCleanup(terminal.close)
        return terminal

    def shell(self, *args, **settings):
        terminal = self.start([BASALT, "--device", "cpu", *args], **settings)
        terminal.wait_for_prompt()
        return terminal


class Tables(Case):
    def test_a_result_has_its_types_its_time_and_its_device(self):
        lines = self.shell().enter("SELECT '東京' AS city, 12.5 AS n, NULL::DATE AS day;")
        expected = [
            "┌─────────┬──────────────┬──────┐",
            "│ city    │            n │ day  │",
            "│ varchar │ decimal(3,1) │ date │",
            "├─────────┼──────────────┼──────┤",
            "│ 東京    │         12.5 │ NULL │",
            "└─────────┴──────────────┴──────┘",
        ]
        self.assertEqual(lines[:-1], expected)
        self.assertRegex(lines[-1], r"^\(1 row in [\d.]+ m?s on CPU\)$")

    def test_the_time_names_the_gpu(self):
        shell = self.shell(BASALT_EMULATED_GPUS="1")
        shell.enter("CREATE TABLE t AS SELECT 1 AS v; SET basalt.device = 'gpu';")
        self.assertRegex(shell.enter("SELECT sum(v) FROM t;")[-1], r"on GPU \(emulated\)\)$")

    def test_a_table_fits_every_width_and_cuts_no_number(self):
        shell = self.shell()
        texts = "repeat('東', 60) AS a, repeat('é', 90) AS b, 'x' AS c"
        shell.enter(f"CREATE TABLE t AS SELECT 123456789012345678 AS n, {texts}, DATE '2024-02-29' AS d;")
        for columns in (31, 40, 57, 80, 121):
            shell.resize(columns)
            lines = shell.enter("SELECT * FROM t;")
            self.assertEqual(len({wcswidth(line) for line in lines[:6]}), 1, lines)
            self.assertTrue(lines[5].startswith("└") and lines[5].endswith("┘"), lines)
            self.assertRegex(lines[4], "123456789012345678 .*…")
            self.assertEqual("of 5 columns shown" in lines[6], columns < 100, lines)

    def test_a_long_result_shows_its_ends_and_says_so(self):
        shell = self.shell()
        shell.enter(".maxrows 4")
        lines = shell.enter("SELECT value FROM generate_series(1, 100000) AS s(value) ORDER BY 1;")
        self.assertEqual([line.strip("│ ") for line in lines[4:9]], ["1", "2", "⋮", "99999", "100000"])
        self.assertEqual(lines[10], "4 of 100,000 rows shown; .maxrows shows more")

    def test_a_file_gets_every_row_and_no_colour(self):
        shell = self.shell()
        for entry in (".mode csv", ".output all.csv", "SELECT * FROM generate_series(1, 100) AS s(value);"):
            shell.enter(entry)
        self.assertEqual((self.folder / "all.csv").read_text().split(), ["value", *map(str, range(1, 101))])

    def test_data_cannot_act_on_the_terminal(self):
        shell = self.shell(NO_COLOR="1")
        # A new title, a cleared screen in seven and in eight bits, a return and a change of direction.
        attack = "\x1b]0;title\x07\x1b[2J\x9b2J\r\u202e"
        (self.folder / "t.sql").write_text(
            f'CREATE TABLE "t{attack}" AS SELECT \'v{attack}\' AS "c{attack}";'
        )
        (self.folder / "q.sql").write_text(
            f"SELECT * FROM \"t{attack}\"; SELECT CAST('{attack}' AS INTEGER);"
        )
        (self.folder / "e.sql").write_text(f'EXPLAIN SELECT * FROM "t{attack}" WHERE "c{attack}" > \'a\';')
        shell.enter(".read t.sql")
        entries = [".tables", ".schema", ".read e.sql"]
        for mode in ("table", "csv", "json", "markdown", "line"):
            shell.enter(f".mode {mode}")
            for entry in (*entries, ".read q.sql"):
                self.assertIn("title", "".join(shell.enter(entry)))
                for action in ("\x1b]", "\x07", "\x1b[2J", "\x9b", "2J\r", "\u202e"):
                    self.assertNotIn(action.encode(), shell.printed, f"{entry} as {mode}")


class Editing(Case):
    def test_tab_completes_what_belongs_at_the_cursor(self):
        shell = self.shell()
        shell.enter(SALES)
        (self.folder / "report.sql").touch()
        (self.folder / "visits.csv").write_text("visitor,pages\nAda,3\n")
        for keys, expected in [
            ("sel\t", "select"),
            ("SELECT * FROM sa\t", "SELECT * FROM sales"),
            ("SELECT * FROM sales WHER\t", "SELECT * FROM sales WHERE"),
            ("SELECT * FROM sales s WHERE s.it\t", "SELECT * FROM sales s WHERE s.item"),
            ('SELECT * FROM sales ORDER BY "Unit \t', 'SELECT * FROM sales ORDER BY "Unit price"'),
            (f" FROM sales{HOME}SELECT ite\t", "SELECT item FROM sales"),
            ("SELECT split_p\t", "SELECT split_part("),
            ("SELECT * FROM 'rep\t", "SELECT * FROM 'report.sql"),
            ("FROM 'visits.csv' v WHERE v.pa\t", "FROM 'visits.csv' v WHERE v.pages"),
            (".rea\t rep\t", ".read report.sql"),
            (".mode ma\t", ".mode markdown"),
        ]:
            shell.type(keys)
            shell.wait_for_prompt(f"{PROMPT} {expected}")
            shell.type(CTRL_C)
            shell.wait_for_prompt()
        shell.type("SELECT * FROM sales WHERE \t")
        shell.wait_until(
            lambda: ['"Unit', 'price"', "item", "units"] in [line.split() for line in shell.lines()]
        )

    def test_the_prompt_and_tab_follow_a_transaction(self):
        shell = self.shell()
        shell.enter("BEGIN; CREATE SCHEMA shop; CREATE VIEW shop.best AS SELECT 1 AS quality;", "basalt*>")
        shell.type("SELECT * FROM sh\t WHERE qual\t IN (SELECT * FROM shop.b\t")
        shell.wait_for_prompt("basalt*> SELECT * FROM shop.best WHERE quality IN (SELECT * FROM shop.best")
        shell.type(CTRL_C)
        shell.wait_for_prompt("basalt*>")
        shell.enter("SELECT nonesuch;", "basalt!>")
        shell.enter("ROLLBACK;")

    def test_sql_is_coloured_by_kind(self):
        shell = self.shell()
        entry = f"{PROMPT} SELECT upper('from') AS name"
        shell.type(entry.removeprefix(PROMPT + " "))
        shell.wait_for_prompt(entry)
        row = shell.screen.buffer[shell.screen.cursor.y]
        colours = [row[entry.index(word)].fg for word in ("SELECT", "upper", "from", "AS", "name")]
        self.assertEqual(colours, ["green", "cyan", "brown", "green", "default"])

    def test_no_color_turns_all_colour_off(self):
        shell = self.shell(NO_COLOR="1")
        for entry in ("SELECT NULL, 'a';", "SELECT nonesuch;"):
            shell.enter(entry)
            self.assertNotRegex(shell.printed, rb"\x1b\[[\d;]*m")

    def test_a_dumb_terminal_gets_no_commands(self):
        shell = self.shell(TERM="dumb")
        shell.type("SELECT\n6 * 7;\nSELECT nonesuch;\n" + CTRL_D)
        self.assertEqual(shell.wait_for_end(), 0)
        self.assertIn("42", shell.text())
        self.assertNotIn(b"\x1b", shell.printed)

    def test_a_statement_of_several_lines_is_recalled_whole_in_the_next_run(self):
        shell = self.shell()
        shell.type("SELECT 6 *\r")
        shell.wait_for("end with ;")
        shell.type("7;\r")
        shell.wait_for("42")
        shell.wait_for_prompt()
        shell.type(CTRL_D)
        self.assertEqual(shell.wait_for_end(), 0)
        self.assertIn("42", self.shell().enter(UP)[4])

    def test_a_password_is_not_recalled(self):
        shell = self.shell("db")
        shell.enter("SELECT 6 * 7;")
        shell.enter("BEGIN; CREATE USER ana PASSWORD 'hush'; COMMIT;")
        self.assertIn("42", shell.enter(UP)[4])

    def test_an_error_ends_only_its_entry(self):
        shell = self.shell()
        shell.enter(SALES)
        self.assertIn("did you mean sales?", shell.enter("SELECT * FROM slaes;")[0])
        self.assertRegex(shell.enter("INSERT INTO sales VALUES ('tea', 1, 2);")[0], r"^\(1 row written in")


class Waiting(Case):
    def test_a_long_query_shows_progress_until_it_is_cancelled(self):
        shell = self.shell()
        shell.type(f"SELECT max(value % 7) FROM {ENDLESS};\r")
        shell.wait_for("rows read")
        self.assertRegex(shell.lines()[-1], r"0% ░{30} [\d.]+ s, [\d,]+ rows read")
        shell.type(CTRL_C)
        shell.wait_for("Cancelled.")
        shell.wait_for_prompt()
        self.assertNotIn("rows read", shell.text())
        self.assertIn("42", shell.enter("SELECT 6 * 7;")[4])

    def test_ctrl_c_stops_the_printing(self):
        shell = self.shell("--format", "csv")
        shell.type(f"SELECT * FROM {ENDLESS};\r")
        shell.wait_until(lambda: b"\n1000\r" in shell.printed)
        shell.type(CTRL_C)
        shell.wait_for("Cancelled.")
        shell.wait_for_prompt()

    def test_a_pipe_gets_results_alone(self):
        shell = self.start(["/bin/sh", "-c", f"'{BASALT}' --device cpu --format csv | /bin/cat > out"])
        shell.wait_for_prompt()
        shell.enter("SELECT 1 AS a;")
        shell.type(CTRL_D)
        self.assertEqual(shell.wait_for_end(), 0)
        self.assertEqual((self.folder / "out").read_text(), "a\n1\n")


unittest.main()
