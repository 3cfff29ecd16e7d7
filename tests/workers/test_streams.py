"""A streaming job on real workers, a real broker and a terminal."""

import sys
from datetime import timedelta

import redis as redis_client
from sqlalchemy import select

from holdover.ledger.sql.tables import metadata
from holdover.ledger.streams import expiry
from tests.cli.pseudo_terminal import PseudoTerminal
from tests.support.processes import until
from tests.support.speaker import kinds_in, replies_in

REPLY = "Marmalade \x1b[2Jneeds\noranges."


def tables_with(tx, text):
    rows = {table.name: tx.execute(select(table)).all() for table in metadata.sorted_tables}
    return {name for name in rows if any(text in str(tuple(row)) for row in rows[name])}


def an_hour_later(tx):
    tx.now += timedelta(seconds=3601)
    return expiry.delete_expired(tx)


def test_a_kill_in_mid_reply_leaves_one_reply_and_its_text_only_in_the_ledger(
    project, on_servers, redis
):
    project.settings = project.settings | {
        "servers": {},
        "agents": {"cook": {"factory": "tests.support.speaker:build"}},
    }
    (hold := project.folder / "hold").touch()
    with redis_client.from_url(redis.url) as broker, broker.monitor() as monitor:
        first = project.worker("w1")
        words = ["submit", "cook", project.folder, "--id", "job", "--wait"]
        config = ["--config", project.folder / "holdover.toml"]
        terminal = PseudoTerminal([sys.executable, "-m", "holdover", *words, *config])
        try:
            terminal.expect("  | Marmalade \\u001b[2Jneeds\n  | ")
            second = project.worker("w2")
            first.kill()
            hold.unlink()
            parts = list(project.client.stream("job"))
            terminal.expect("That reply was discarded")
            terminal.expect("  | oranges.\n")
            assert (terminal.wait(), "\x1b" in terminal.screen) == (0, False)
        finally:
            terminal.popen.kill()
            terminal.close()
        until(lambda: "attempt ended" in second.output)
        broker.echo("the end")
        commands = list(iter(lambda: monitor.next_command()["command"], "ECHO the end"))
    assert (replies_in(parts), kinds_in(parts).count("drop")) == ([REPLY], 1)
    # Kombu sends bodies as Base64, in which a text has one of three forms.
    forms = ["Marmalade", "TWFybWFsYWRl", "1hcm1hbGFk", "NYXJtYWxhZG"]
    assert any("LPUSH" in command for command in commands)
    assert not [form for form in forms if form in f"{commands}{first.output}{second.output}"]
    # The lost reply never reached the job's state, so only the stream holds its message's ID.
    lost = next(part for part in parts if part.type == "token").message["id"]
    database = project.client.backend.database
    assert database.read(tables_with, lost) == {"holdover_stream_batches"}
    assert database.write(an_hour_later) == 1
    assert database.read(tables_with, lost) == set()
    holding_the_result = {"holdover_operations", "holdover_checkpoints", "holdover_task_writes"}
    assert database.read(tables_with, "Marmalade") <= holding_the_result
