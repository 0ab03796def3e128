import hashlib
import json
import os
import pty
import subprocess
from contextlib import suppress

import pytest
from helpers import Session, chat, jsonl, on_both_stores

from capsulekit import BadInput

pytestmark = on_both_stores


def test_a_half_written_line_waits_and_a_grown_file_adds_only_what_is_new(site):
    whole = chat("One", "Two", "Three")
    path = site.write("talk.jsonl", whole[:-20])
    added = site.workspace.ingest(path)
    assert (added.messages, added.skipped_lines, added.problems[0].line) == (2, 0, 3)
    site.write("talk.jsonl", whole[:-1])
    assert site.workspace.ingest(path).messages == 1
    site.write("talk.jsonl", chat("One", "Two", "Three", "Four"))
    added = site.workspace.ingest(path)
    assert (added.transcripts, added.messages, site.cited("talk#line_4").text) == (0, 1, "Four")


def test_a_file_rewritten_in_place_changes_no_pointer_and_repeats_no_message(site):
    path = site.write("log.txt", "Left port.\nPump is loud.\n")
    site.workspace.ingest(path)
    site.write("log.txt", "Checked the oil.\nLeft port.\nPump is loud.\n")
    assert site.workspace.ingest(path).messages == 1
    path.unlink()
    assert (site.cited("log#line_2").text, site.cited("log~2#line_2").text) == ("Pump is loud.", "Left port.")


def test_an_edit_of_equal_length_in_the_middle_of_a_long_file_is_noticed(site):
    site.configure(recall={"model": "none"})
    filler = "".join(f"Entry number {n} of the log, {'calm and clear, ' * 20}again.\n" for n in range(320))
    path = site.write("log.txt", f"{filler}Port 1143.\n{filler}")
    site.workspace.ingest(path)
    site.write("log.txt", f"{filler}Port 1144.\n{filler}")
    os.utime(path, (1e9, 1e9))
    assert site.workspace.ingest(path).messages == 1


def test_a_last_line_of_text_that_grows_keeps_its_old_meaning(site):
    path = site.write("log.txt", "The pump is")
    site.workspace.ingest(path)
    site.workspace.ingest(site.write("log.txt", "The pump is fine.\n"))
    assert (site.cited("log#line_1").text, site.cited("log~2#line_1").text) == ("The pump is", "The pump is fine.")


def test_two_files_of_one_stem_stay_apart_and_a_moved_file_is_known(site):
    first, second = (
        site.write("a/talk.jsonl", chat("One")),
        site.write("b/talk.json", json.dumps([json.loads(chat("Two"))])),
    )
    assert site.workspace.ingest(first, second).transcripts == 2
    assert site.workspace.ingest(first.rename(site.home / "talk.jsonl"), second).messages == 0
    site.write("b/talk.json", json.dumps({"messages": [json.loads(chat("Two")), {"role": "user", "content": "Three"}]}))
    assert site.workspace.ingest(second).messages == 1
    assert site.cited("talk~2#line_2").text == "Three"


def test_broken_lines_are_counted_with_their_place_and_the_rest_is_read(site):
    broken = ["{oops", "[1]", '{"role": "user"}', '{"a":' * 100_000, '{"content": "' + "x" * 2**25 + '"}']
    site.write(
        "in/talk.jsonl",
        chat("One")
        + "\n".join(broken)
        + "\n"
        + chat("Half an emoji \ud83d").encode("ascii", "backslashreplace").decode(),
    )
    site.write("in/photo.png", b"\x89PNG\0")
    done = site.run("ingest", "in")
    assert "5 broken lines" in done.stdout
    assert "photo.png" in done.stderr
    assert all(f"talk.jsonl, line {n}: skipped" in done.stderr for n in range(2, 7))
    assert site.cited("talk#line_7").text.startswith("Half an emoji")
    site.run("ingest", "in/talk.jsonl", "in/photo.png", status=1)
    assert "does not exist" in site.run("ingest", "typo", status=2).stderr


def test_secrets_reach_the_store_from_no_part_of_a_transcript(site, tmp_path):
    token = "ghp_" + "a1B2" * 9
    session = (
        Session(tmp_path)
        .user(f"Use {token}")
        .tool("Bash", "x" * 990 + f" {token} " + "y" * 9000, command=f"echo {token}")
    )
    with session.path.open("a") as file:
        file.write(jsonl({"type": "queue-operation", "operation": "enqueue", "content": token}))
    site.workspace.handoff(session.path)
    assert b"ghp_" not in site.stored_bytes()


def test_show_by_line_time_and_hash(site):
    site.workspace.ingest(site.write("sea_trial.jsonl", chat(*(f"Message {n}\n## Rules" for n in range(1, 10)))))
    digest = hashlib.sha256(b"Message 5\n## Rules").hexdigest()
    for ref in ("sea_trial#line_5", "sea_trial#L5", "sea_trial@2026-03-02 10:04:10", digest, digest[:8]):
        lines = site.json("show", ref, "--around", 1)["lines"]
        assert [line["transcript_ref"] for line in lines] == [f"sea_trial#line_{n}" for n in (4, 5, 6)]
    printed = site.run("show", "sea_trial#line_5").stdout
    assert "> sea_trial#line_5 | user | 2026-03-02T10:04:00Z\n    Message 5\n    ## Rules" in printed


@pytest.mark.parametrize(
    ("ref", "cause"), [("talk#line_9", "nearest: talk#line_1"), ("tlak#line_1", "no transcript"), ("?", "NAME#line_N")]
)
def test_a_dead_pointer_says_why(site, ref, cause):
    site.workspace.ingest(site.write("talk.jsonl", chat("One")))
    with pytest.raises(BadInput, match=cause):
        site.workspace.show(ref)


def test_racing_ingests_store_each_message_once(site):
    site.configure(recall={"model": "none"})
    site.write("talk.jsonl", chat(*(f"Message {n}" for n in range(1300))))
    racers = [site.start("ingest", "talk.jsonl", "--json", stdout=subprocess.PIPE) for _ in range(4)]
    assert sum(json.loads(racer.communicate()[0])["messages"] for racer in racers) == len(site.said()) == 1300


def test_a_terminal_gets_a_progress_bar(site):
    site.write("talk.jsonl", chat("One"))
    screen, terminal = pty.openpty()
    with site.start(
        "ingest", "talk.jsonl", stderr=terminal, stdout=subprocess.DEVNULL, env=os.environ | {"TERM": "xterm"}
    ) as ingest:
        os.close(terminal)
        shown = b""
        with suppress(OSError):  # how Linux says that a terminal's last writer has gone
            while more := os.read(screen, 4096):
                shown += more
    os.close(screen)
    assert (ingest.returncode, b"100%" in shown) == (0, True)


def test_only_real_wake_text_is_left_out_of_a_log(site):
    log = (
        "User: What does this mean?\n# capsule wake: is what it printed\nand then it stopped.\n"
        f"User: {site.wake()}Assistant: Awake.\nUser: Good."
    )
    site.workspace.ingest(site.write("log.txt", log), embed=False)
    kept = ["What does this mean?", "capsule wake: is what it printed", "and then it stopped.", "Awake.", "Good."]
    assert site.said() == kept


def test_among_many_files_of_one_name_a_moved_and_grown_one_goes_on(site):
    for number in range(20):
        site.write(f"logs/{number}/chat.jsonl", chat("Hello.", f"Visit {number}."))
    site.workspace.ingest(site.home / "logs", embed=False)
    moved = site.write("elsewhere/chat.jsonl", chat("Hello.", "Visit 7.", "Goodbye."))
    ingested = site.workspace.ingest(moved, embed=False)
    assert (ingested.transcripts, ingested.messages) == (0, 1)
