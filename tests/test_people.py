import asyncio
import os
import shlex
import subprocess
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import psycopg
import pytest
from helpers import exchange, part
from hypothesis import example, given, settings
from hypothesis import strategies as st
from openai.types.chat import ChatCompletionMessage

import capsulekit
from capsulekit.store.postgres_link import MOST_LINKS
from capsulekit.system.clock import DAY
from capsulekit.text.remember_line import without_remember_lines


@pytest.fixture(params=["sqlite", "postgres"])
def people(request, tmp_path):
    if request.param == "postgres":
        return on_a_server(tmp_path, request.getfixturevalue("postgres"), uuid.uuid4().hex)
    return capsulekit.People(tmp_path)


def on_a_server(folder, url, name):
    folder.mkdir(exist_ok=True)
    (folder / "capsule.toml").write_text(f'[store]\nurl = "{url}"\nworkspace = "{name}"\n')
    return capsulekit.People(folder)


def tell(workspace, said, line="", on="monday"):
    return workspace.conversation(on).add(exchange(said, f"I see.\n{line}"))


def start(workspace):
    return workspace.conversation(uuid.uuid4().hex).start().text


def said(workspace):
    return [text for (text,) in workspace.context.db.run("SELECT text FROM messages ORDER BY id")]


def files_with(folder, text):
    return [path for path in folder.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]


def test_ids_are_exact_and_nobody_gets_anothers_words(people, tmp_path):
    ids = ["ana", "Ana", "ana ", "../ana", "é", "e\u0301", "x" * 5000, "a\0'\ud800"]
    for number, person in enumerate(ids):
        tell(people[person], f"My locker is L{number}00.", f"Remember (fact, key locker): The locker is L{number}00.")
        assert people[person].once("welcome", lambda: "sent").ran
    for number, person in enumerate(ids):
        own = people[person]
        texts = (
            start(own),
            own.hint("Which locker is mine?").text,
            str(own.recall("locker").hits),
            "".join(own.export()),
        )
        assert [[n for n in range(len(ids)) if f"L{n}00" in text] for text in texts] == [[number]] * 4
    assert sorted(path.name for path in tmp_path.iterdir()) == [".capsule", "capsule.toml"]


@pytest.mark.parametrize("person", ["", None, 7])
def test_an_id_has_to_be_text(tmp_path, person):
    with pytest.raises(capsulekit.BadInput, match="a person's id"):
        capsulekit.People(tmp_path)[person]


def test_the_start_is_personal_also_inside_a_repository(people, tmp_path):
    subprocess.run(["git", "init", "-q", "-b", "feature", tmp_path], check=True)
    (tmp_path / "capsule.toml").write_text((tmp_path / "capsule.toml").read_text() + "[budget]\nmemories = 120\n")
    ana = people["ana"]
    tell(ana, "I live in Porto.", "Remember (fact, key home town): Ana lives in Porto.")
    tell(ana, "I teach, and I row.", "Remember (fact): Ana teaches chemistry.\nRemember (fact): Ana rows on Saturdays.")
    turn = tell(ana, "I moved to Ghent.", "Remember (fact, key Home_Town): Ana lives in Ghent.", on="tuesday")
    text = start(ana)
    assert (turn.reply, turn.memories[0].key) == ("I see.", "home town")
    assert "Keys in use: home town\n" in text
    assert "(1 more)" in text
    assert text.endswith("- They: I moved to Ghent.\n- You: I see.\n")
    assert not [word for word in ("Porto", "branch", "loop", "tool", "`capsule", "handoff") if word in text.lower()]
    assert "Porto" not in text


def test_the_words_of_a_replaced_value_are_not_quoted(people):
    ana, asked = people["ana"], "Is the ferry from my flat above the bakery in Porto running on holidays?"
    for number, matter in enumerate(("My cello needs new strings.", "The cat is on a diet.", "Work was dull.")):
        tell(ana, matter, on=f"before-{number}")
    tell(ana, "I rent a flat above a bakery in Porto, by the ferry.", "Remember (fact, key home): Ana's home is north.")
    hinted = ana.conversation("tuesday").hint(asked).text
    assert ("above a bakery" in hinted, "`capsule" in hinted) == (True, False)
    tell(ana, "I have moved.", "Remember (fact, key home): Ana's home is south.", on="tuesday")
    talk = ana.conversation("tuesday")
    assert "bakery" not in talk.start().text + talk.hint(asked).text


def test_a_matter_is_known_before_its_day_and_due_until_they_have_spoken(people, later):
    ana = people["ana"]
    tell(ana, "I see the dentist tomorrow.", "Remember (event, on tomorrow): Ana sees the dentist.")
    assert "Due now" not in start(ana)
    assert "Ana sees the dentist. [for 20" in ana.hint("When is my dentist appointment?").text
    later(3 * DAY)
    assert "dentist" in part(start(ana), "Due now")
    tell(ana, "Hello again.", on="thursday")
    assert start(ana).count("Ana sees the dentist") == 1
    assert "Due now" in start(ana)
    later(DAY)
    assert "Due now" not in start(ana)


def test_erasing_leaves_nothing_of_one_and_all_of_another(people, tmp_path):
    for person, doctor in (("ana", "Quillfeather"), ("ben", "Marlowe")):
        tell(people[person], f"I see Dr {doctor}.", f"Remember (fact): The doctor is {doctor}.")
        assert doctor in start(people[person]) + str(people[person].recall("doctor").hits)
    (tmp_path / "ben.jsonl").write_text("".join(people["ben"].export()))
    held = people["ana"].conversation("monday")
    with ThreadPoolExecutor(1) as other_thread:
        other_thread.submit(held.start).result()
        asyncio.run(people.aerase("ana"))
        assert "Quillfeather" not in other_thread.submit(held.start).result().text
    assert files_with(tmp_path, "Quillfeather") == files_with(Path(os.environ["XDG_STATE_HOME"]), "Quillfeather") == []
    assert "Marlowe" in start(people["ben"])
    people["ana"].import_(tmp_path / "ben.jsonl")
    tell(people["ana"], "I am new here.", "Remember (fact): Ana is new.", on="friday")
    assert [each.essence for each in people["ana"].memories().memories] == ["Ana is new.", "The doctor is Marlowe."]
    people["ana"].forget("monday")
    assert ("Marlowe" in start(people["ana"]), "Marlowe" in start(people["ben"])) == (False, True)


def test_any_postgres_worker_serves_any_turn_and_keeps_no_copy(postgres, pgbouncer, tmp_path):
    name = uuid.uuid4().hex
    one, other = (
        on_a_server(tmp_path / "one", postgres, name),
        on_a_server(tmp_path / "other", pgbouncer("transaction"), name),
    )
    tell(one["ana"], "I see Dr Quillfeather.", "Remember (rule): Ask after Dr Quillfeather.")
    assert ["Quillfeather" in start(other[person]) for person in ("ana", "ben")] == [True, False]
    assert files_with(tmp_path, "Quillfeather") == []
    other.erase("ana")
    schema = one["ana"].context.db.schema
    with psycopg.connect(postgres) as server:
        tables = server.execute("SELECT tablename FROM pg_tables WHERE schemaname = %s", [schema]).fetchall()
        rows = [server.execute(f"SELECT t::text FROM {schema}.{table} t").fetchall() for (table,) in tables]
    assert "quillfeath" not in str(rows).lower()


def test_people_meant_for_a_server_never_go_to_sqlite(tmp_path):
    (tmp_path / "capsule.toml").write_text('[store]\nworkspace = "app"\n')
    with pytest.raises(capsulekit.BadInput, match="no URL is given"):
        tell(capsulekit.People(tmp_path)["ana"], "Hello.")


def test_many_threads_share_few_connections(people):
    def turn(number):
        tell(people[f"p{number % 12}"], f"Turn {number}.", on=f"talk-{number}")

    before = len(list(Path("/proc/self/fd").iterdir()))
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(turn, range(48)))
    for person in range(12):
        assert set(said(people[f"p{person}"])) == {"I see.", *(f"Turn {n}." for n in range(person, 48, 12))}
    assert len(list(Path("/proc/self/fd").iterdir())) - before <= MOST_LINKS + 2


def test_the_async_twins(people):
    async def chat():
        await people["ana"].conversation("monday").aadd(exchange("Hi.", "Remember (fact): Her locker is L100."))
        talk = people["ana"].conversation("tuesday")
        return (await talk.ahint("Where is L100?")).text, (await talk.astart()).text

    assert all("Her locker is L100." in text for text in asyncio.run(chat()))


def test_the_shapes_of_both_apis_are_stored_once(tmp_path):
    call = {"id": "1", "type": "function", "function": {"name": "weather", "arguments": '{"city": "Ghent"}'}}
    history = [
        {"role": "user", "content": [{"type": "text", "text": "Rain?"}, {"type": "image_url", "image_url": {}}]},
        ChatCompletionMessage(role="assistant", tool_calls=[call]),
        {"role": "tool", "tool_call_id": "1", "content": "Wet."},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "2", "name": "tide", "input": {"at": "noon"}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "2", "content": "High."}]},
        {"type": "reasoning", "summary": []},
        {"type": "function_call", "call_id": "3", "name": "wind", "arguments": '{"at": "one"}'},
        {"type": "function_call_output", "call_id": "3", "output": "Calm."},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Yes."}]},
    ]
    ana = capsulekit.People(tmp_path)["ana"]
    assert [ana.conversation("monday").add(history).reply for _ in range(2)] == ["Yes."] * 2
    assert said(ana) == ["Rain?", "city: Ghent", "Wet.", "at: noon", "High.", "at: one", "Calm.", "Yes."]


def test_a_history_that_was_altered_or_summarised_adds_only_what_is_new(tmp_path):
    ana = capsulekit.People(tmp_path)["ana"]
    talk, first = ana.conversation("monday"), exchange("One?", "1")
    talk.add([*first, *exchange("Two?", "3")])
    talk.add([*first, *exchange("Two?", "2")])
    talk.add([*first, *exchange("Two?", "2"), *exchange("Three?", "3!")])
    talk.add([{"role": "user", "content": "So far: counting."}, *exchange("Three?", "3!"), *exchange("Four?", "4")])
    talk.add(first)
    assert said(ana) == ["One?", "1", "Two?", "3", "2", "Three?", "3!", "Four?", "4", "One?", "1"]


WORDS = [
    "Remember",
    "remember ",
    " (fact)",
    "(",
    ":",
    ": ",
    "\n",
    "\r\n",
    "```",
    "> ",
    "- ",
    "**",
    "Re",
    "me",
    "1. ",
    "📌 ",
]


@given(st.lists(st.sampled_from(WORDS), max_size=25).map("".join), st.integers(1, 9))
@settings(max_examples=500)
@example("```\nRemember: Code.\nMore.\n```\nRemember: A fact.", 3)
@example("```\nRemember: A fact.\nMore.", 3)
def test_a_streamed_reply_shows_what_the_whole_one_does(reply, size):
    streamed = capsulekit.StreamedReply()
    shown = [streamed.feed(reply[start : start + size]) for start in range(0, len(reply), size)]
    assert "".join(shown) + streamed.end() == without_remember_lines(reply)


def test_a_streamed_reply_holds_back_only_what_may_be_a_remember_line():
    streamed = capsulekit.StreamedReply()
    pieces = ["Re", "member when", " we met?\nRemem", "ber (fact): We", " met.\nBye"]
    assert list(map(streamed.feed, pieces)) == ["", "Remember when", " we met?", "", "\nBye"]


def test_a_long_streamed_reply_lags_by_at_most_a_two_hundredth():
    streamed, prose = capsulekit.StreamedReply(), "The tide turns at noon today.\n" * 200
    reply = f"{prose}Remember: A fact.\n{prose}Bye."
    shown = "".join(map(streamed.feed, reply))
    assert len(rest := streamed.end()) <= len(reply) / 200
    assert shown + rest == f"{prose}{prose}Bye."


def test_a_history_that_repeats_itself_is_stored_once(tmp_path):
    ana, again = capsulekit.People(tmp_path)["ana"], exchange("Go on.", "Done.")
    ana.conversation("c").add(again * 3)
    ana.conversation("c").add([*again * 2, *exchange("Stop.", "Stopped.")])
    assert said(ana) == [*["Go on.", "Done."] * 3, "Stop.", "Stopped."]


FIELDS = ["type", "text", "tool_calls", "function", "name", "arguments", "id", "call_id", "output", "timestamp"]
NAMES = ["user", "assistant", "tool", "system", "text", "tool_use", "tool_result", "function_call"]
TEXTS = st.sampled_from([*NAMES, "\0", "\ud800", ""]) | st.text(max_size=8)
VALUES = st.recursive(
    TEXTS | st.none() | st.integers() | st.floats() | st.binary(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["role", "content", *FIELDS]), inner, max_size=4)
    ),
    max_leaves=8,
)
MESSAGES = st.fixed_dictionaries(
    {"role": st.sampled_from(NAMES[:4]), "content": VALUES}, optional=dict.fromkeys(FIELDS, VALUES)
)
OPTIONS = [
    "fact",
    "rule",
    ", key ",
    ", on ",
    ", when ",
    ", replaces ",
    "Friday",
    "31 February",
    "9999-12-31",
    "0001-01-01",
]


def test_any_messages_are_stored_once_or_refused_whole(people):
    @given(st.lists(MESSAGES, max_size=3) | st.lists(VALUES, max_size=2) | VALUES)
    @settings(max_examples=150)
    def check(messages):
        talk, before = people["ana"].conversation(uuid.uuid4().hex), said(people["ana"])
        try:
            talk.add(messages)
            before = said(people["ana"])
            talk.add(messages)
        except capsulekit.BadInput as error:
            assert "nothing was added" in str(error)
        assert said(people["ana"]) == before

    check()


def test_no_options_lose_a_remember_line(people):
    @given(
        st.lists(st.sampled_from([*OPTIONS, "\0", "\ud800"]) | st.text("a1-:é*, ", max_size=9), min_size=1, max_size=6)
    )
    @settings(max_examples=80)
    def check(options):
        person, fact = people[uuid.uuid4().hex[0]], f"Her number is {uuid.uuid4().int % 10**9}."
        turn = tell(person, fact, f"Remember (x{''.join(options)}): {fact}", on=uuid.uuid4().hex)
        assert (turn.reply, [each.essence for each in turn.memories]) == ("I see.", [fact])
        assert fact in start(person)

    check()


@pytest.mark.parametrize("change", ["a trimmed message", "a summary", "a late retry"])
def test_an_altered_history_brings_no_old_value_back(people, change):
    ana, talk = people["ana"], people["ana"].conversation("monday")
    history = exchange("Hello", "Hi.") + exchange("Any news?", "A long report.")
    history += exchange("I live in Porto.", "Remember (fact, key home): Ana lives in Porto.")
    talk.add(history)
    talk.add(history + exchange("Thanks", "Hi."))
    tell(ana, "I have moved.", "Remember (fact, key home): Ana lives in Ghent.", on="tuesday")
    before, last = said(ana), exchange("Thanks", "Hi.") + exchange("Bye", "Hi.")
    altered, new = {
        "a trimmed message": ([*history[:3], exchange("", "[cut]")[1], *history[4:], *last], ["[cut]", "Bye", "Hi."]),
        "a summary": (exchange("So far", "Yes.") + history[4:] + last, ["So far", "Yes.", "Bye", "Hi."]),
        "a late retry": (history, []),
    }[change]
    for _ in range(2):
        talk.add(altered)
        assert said(ana) == before + new
    assert [each.essence for each in ana.memories().memories] == ["Ana lives in Ghent."]


def test_turns_that_differ_only_in_their_lines_and_lines_that_differ_only_in_their_day_are_kept(people):
    tell(people["ana"], "yes", "Remember (event, on 2031-03-02): Ana sees the vet.")
    tell(people["ana"], "yes", "\n".join(f"Remember (event, on 2031-03-0{day}): Ana sees the vet." for day in (4, 6)))
    assert people["ana"].memories().total == 3


def test_a_matter_is_due_all_its_day_and_a_like_memory_is_said_to_hold(people):
    facts = "Remember: Ana is allergic to nickel.\nRemember: Ana is allergic to latex."
    tell(people["ana"], "Hm.", f"{facts}\nRemember (event, on {time.strftime('%Y-%m-%d')} 23:59): Ana sails.")
    text = start(people["ana"])
    assert ("Ana sails" in part(text, "Due now"), "still holds" in part(text, "Standing memories")) == (True, True)


def test_a_person_has_no_part_in_the_users_projects(people, site):
    site.workspace.remember("The shop is for sale.", everywhere=True)
    ana = people["ana"]
    for verb in (partial(ana.remember, "Tea."), partial(ana.recall, "shop"), ana.memories):
        with pytest.raises(capsulekit.BadInput, match="a person has no part"):
            verb(everywhere=True)


def test_a_command_that_is_printed_for_a_person_acts_on_theirs(people, site):
    with pytest.raises(ZeroDivisionError):
        people["ana"].once("mail", lambda: 1 / 0)
    [problem] = people["ana"].status().problems
    site.run(*shlex.split(problem.text.split("`")[1])[1:])
    assert people["ana"].action("mail").state == "done"


def test_what_the_apis_really_send(people):
    blocks = [{"type": "text", "text": "It is "}, {"type": "text", "text": "green", "citations": [{}]}]
    assert people["ana"].conversation("s").add([{"role": "assistant", "content": blocks}]).reply == "It is green"
    assert capsulekit.StreamedReply().feed(None) == ""
    with pytest.raises(capsulekit.BadInput, match="id is a text"):
        people["ana"].conversation(42)


def test_a_short_answer_among_new_turns_is_new(people):
    talk, turns = people["ana"].conversation("monday"), exchange("yes", "Sent two.") + exchange("Thanks", "Bye.")
    talk.add(exchange("yes", "Sent one."))
    talk.add(turns)
    assert said(people["ana"]) == ["yes", "Sent one.", "yes", "Sent two.", "Thanks", "Bye."]
