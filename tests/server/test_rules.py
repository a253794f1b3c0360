"""Standing rules as a service, against `basalt match`."""

import json
import random
import subprocess

import pytest

from harness import BASALT, failure

MATCHING = """SELECT d.n, r.id FROM unnest({}::text[]) WITH ORDINALITY AS d(body, n)
              JOIN rules AS r ON MATCHES(d.body, r.expression)"""
WORDS = [f"{stem}{number}" for stem in ("ferry", "Café", "tram") for number in range(15)]


def expected(folder, rules, documents):
    (folder / "rules.txt").write_text("".join(f"{number}\t{rule}\n" for number, rule in rules.items()))
    command = [BASALT, "match", "--device", "cpu", "--rules", folder / "rules.txt"]
    text = "".join(f"{document or ''}\n" for document in documents)
    lines = subprocess.run(
        command, input=text, capture_output=True, text=True, check=True
    ).stdout.splitlines()
    return sorted((found["doc"], rule) for found in map(json.loads, lines) for rule in found["rules"])


@pytest.mark.parametrize(("device", "place"), [("cpu", "%t"), ("both", "%b")])
def test_a_batch_gets_the_matches_of_the_rules_as_they_are(start, tmp_path, device, place):
    draw = random.Random(1)
    shapes = ["{} AND {}", '"{} {}"', "({} OR {}) {} -{}", "{}* {} {}"]
    rules = {number: draw.choice(shapes).format(*draw.sample(WORDS, 4)) for number in range(1, 201)}
    documents = [draw.choice([" ", '", {']).join(draw.sample(WORDS, 6)).upper() for _ in range(300)]
    documents[:2] = [None, ""]
    server = start("--device", device)
    with server.connect() as sender, server.connect() as editor:

        def matches(batch):
            return sorted(sender.execute(MATCHING.format(place), [batch], prepare=True, binary=True))

        editor.execute("CREATE TABLE rules (id INTEGER, expression TEXT)")
        with editor.cursor().copy("COPY rules FROM STDIN") as copy:
            for row in rules.items():
                copy.write_row(row)
        before = expected(tmp_path, rules, documents)
        assert before and matches(documents) == before
        assert matches([]) == []

        with editor.transaction():
            editor.execute("DELETE FROM rules WHERE id <= 50; INSERT INTO rules VALUES (999, 'tram7')")
            assert matches(documents) == before
        rules = {number: rule for number, rule in rules.items() if number > 50} | {999: "tram7"}
        assert matches(documents) == expected(tmp_path, rules, documents) != before


def test_a_check_keeps_a_bad_rule_from_the_table(connection):
    connection.execute("CREATE TABLE rules (expression TEXT CHECK (MATCHES('', expression) IS NOT NULL))")
    connection.execute("INSERT INTO rules VALUES ('ferry AND late'), ('NOT tram')")
    assert "at position 7" in str(failure(connection, "INSERT INTO rules VALUES ('ferry and late')"))
