import re

import pytest
from helpers import chat, exchange, on_both_stores, part

import capsulekit
from capsulekit import BadInput
from capsulekit.text.cues import Deed

pytestmark = on_both_stores

TWO_FACTS = "My workshop is in Ghent and my cat is called Pepper."


def current(site):
    return [memory.essence for memory in site.workspace.memories().memories]


def answers(site, question, **options):
    return [(hit.text, hit.superseded) for hit in site.workspace.recall(question, **options).hits]


def test_a_replaced_memory_is_linked_leaves_wake_and_hints_and_follows_the_new_one(site):
    old = site.json("remember", "The ferry leaves from pier four.", "--pin", "--context", "date=2026-01-05")
    new = site.json("remember", "It now sails from the north quay.", "--replaces", old["capsule_id"][:8])
    assert [each.replaced_by for each in site.workspace.memories(everything=True).memories] == [None, new["capsule_id"]]
    assert "north quay" in part(site.wake(), "Pinned memories")
    assert "pier four" not in site.wake() + site.workspace.hint("Which pier does the ferry leave from?").text
    assert answers(site, "ferry pier") == [(new["essence"], False), (old["essence"], True)]
    assert answers(site, "ferry pier", as_of="2026-02-01") == [(old["essence"], False)]


def test_replacing_a_replaced_memory_goes_on_from_its_successor_and_forgetting_mends_the_chain(site):
    workspace = site.workspace
    first = workspace.remember("The ferry leaves from pier four.")
    second = workspace.remember("The ferry leaves from pier five.", replaces=first.capsule_id)
    third = workspace.remember("the ferry leaves from Pier Five", replaces=first.capsule_id)
    assert current(site) == [third.essence]
    workspace.forget(second.capsule_id)
    assert answers(site, "pier four") == [(third.essence, False), (first.essence, True)]


@pytest.mark.parametrize("is_distilled_first", [True, False])
def test_replacing_one_fact_of_a_line_keeps_the_other(site, is_distilled_first):
    path = site.write("talk.jsonl", chat(TWO_FACTS))
    (site.workspace.ingest if is_distilled_first else site.workspace.handoff)(path)
    site.workspace.remember("The workshop is in Lyon.", replaces="talk#line_1")
    site.workspace.consolidate()
    assert "Ghent" not in " ".join(current(site))
    new, old = answers(site, "where is the workshop?")
    assert (new, "Ghent" in old[0], old[1]) == (("The workshop is in Lyon.", False), True, True)
    [(text, is_superseded), *_] = answers(site, "what is the cat called?")
    assert ("Pepper" in text, "Ghent" in text, is_superseded) == (True, False, False)


def test_forgetting_a_fact_hides_no_other_on_its_line(site):
    site.workspace.handoff(site.write("talk.jsonl", chat(TWO_FACTS)))
    site.workspace.remember("The workshop is in Ghent", key="workshop", ref="talk#line_1")
    site.workspace.forget(site.workspace.remember("The workshop is in Lyon", key="workshop").capsule_id)
    assert answers(site, "what is the cat called?") == [("my cat is called Pepper.", False)]
    assert answers(site, "where is the workshop?") == []


def test_a_correction_arrives_in_a_store_that_has_the_old_memory(site, tmp_path):
    old, copy = site.workspace.remember("The ferry leaves from pier four."), ("--home", tmp_path / "copy")
    site.run(*copy, "init", "--agent", "support")
    for correction in (False, True):
        if correction:
            site.workspace.remember("It sails from the north quay.", replaces=old.capsule_id, pin=True)
        site.run(*copy, "import", site.write("all.jsonl", "".join(site.workspace.export())), "--no-embed")
    assert site.json(*copy, "memories", "--all") == site.json("memories", "--all")


@pytest.mark.parametrize("target", ["0123abcd", "talk#line_7", "the ferry"])
def test_replacing_nothing_stores_nothing(site, target):
    with pytest.raises(BadInput):
        site.workspace.remember("The ferry is late.", replaces=target)
    assert current(site) == []


def test_another_tense_is_another_fact(site):
    assert len({site.workspace.remember(f"The shop {verb}").capsule_id for verb in ("is closing", "closed")}) == 2


def test_pins_are_in_every_wake_and_can_be_lifted(site, later):
    pins = [
        site.workspace.remember(f"Guest {n} takes tea. " + "Yes. " * 20, key=f"guest {n}", pin=True, importance=0.1)
        for n in range(20)
    ]
    later(200 * 86400)
    site.workspace.consolidate()
    assert part(site.wake(), "Pinned memories").count("takes tea") == 20
    site.run("unpin", pins[-1].capsule_id[:8])
    assert site.json("memories", "--pinned")["total"] == 19
    assert "Guest 19" not in part(site.wake(), "Pinned memories")
    assert "pinned" in site.run("pin", pins[-1].capsule_id[:8]).stdout
    assert "Guest 19" in part(site.wake(), "Pinned memories")


def test_the_memories_source_follows_the_goal_and_is_never_among_the_rules(site):
    site.workspace.remember("The carrier refunds lost parcels.")
    site.workspace.handoff(site.write("talk.jsonl", chat("Chase the lost parcels.", "I will.")))
    site.configure(
        {"title": "Rules", "role": "rules", "text": "Be kind."}, {"title": "Old", "role": "rules", "source": "memories"}
    )
    woken = site.wake()
    assert woken.index("The carrier refunds") < woken.index("## Rules")


def test_a_correction_says_what_it_replaced_and_spares_the_rest_of_the_sentence(site):
    site.workspace.ingest(site.write("talk.jsonl", chat("I work at the harbour office, with my cousin Ilse.")))
    said = site.run("remember", "The user works at the ferry office", "--replaces", "talk#line_1").stdout
    assert "harbour" in said.partition("It replaces")[2]
    assert not site.workspace.recall("who is Ilse?").hits[0].superseded


def test_a_corrected_distilled_memory_goes_whole_and_leaves_its_history_and_its_line(site):
    said = "We decided to call the switch PUMP_LEVEL. PUMP_LEVEL is read once, and the crew sets it at the quay."
    site.workspace.ingest(site.write("talk.jsonl", chat(said)))
    [old] = site.workspace.memories().memories
    new = site.workspace.remember(said.replace("PUMP_LEVEL", "PUMP_SPEED", 1), replaces=old.capsule_id)
    assert (current(site), new.transcript_ref) == ([new.essence], "talk#line_1")
    assert [each.essence for each in site.workspace.history(new.capsule_id)] == [new.essence, old.essence]
    assert answers(site, "what is the switch called?")[0] == (new.essence, False)


def test_unchanged_text_makes_no_new_version(site):
    old = site.workspace.remember("The ferry leaves from pier four.", key="ferry")
    again = site.workspace.remember(old.essence, replaces=old.capsule_id, when="book-ferry")
    assert (again.capsule_id, again.cue, again.state) == (old.capsule_id, "book-ferry", "current")
    assert site.workspace.memories(everything=True).total == 1


def test_what_was_distilled_of_the_same_turn_and_is_like_it_goes_too(site):
    turn = ("We decided to keep the orders in MySQL.", "Good, the orders stay there.", "I am allergic to shellfish.")
    site.workspace.ingest(site.write("talk.jsonl", chat(*turn)))
    old = site.workspace.remember("Orders are kept in MySQL.", ref="talk#line_2")
    new = site.workspace.remember("Orders are kept in Postgres.", replaces=old.capsule_id)
    assert current(site) == [new.essence, "User: I am allergic to shellfish."]
    assert [is_superseded for text, is_superseded in answers(site, "orders MySQL") if "MySQL" in text] in (
        [True],
        [True] * 2,
    )


@pytest.mark.parametrize("values", [["Ghent"], ["Ghent", "Lyon"]])
def test_forgetting_a_keyed_value_leaves_the_other_fact_of_a_distilled_line(site, values):
    site.workspace.ingest(site.write("talk.jsonl", chat(TWO_FACTS)))
    for town in values:
        last = site.workspace.remember(f"The workshop is in {town}", key="workshop", ref="talk#line_1")
    site.workspace.forget(last.capsule_id)
    [(text, is_superseded)] = answers(site, "what is the cat called?")
    assert ("Pepper" in text, is_superseded) == (True, False)


def test_the_writer_is_told_of_an_older_memory_of_the_same_matter(site):
    old = site.workspace.remember("Always squash commits before merging.")
    assert f"replaces {old.capsule_id[:8]}" in site.run("remember", "Never squash commits before merging.").stdout
    assert "like" not in site.run("remember", "The kettle is blue.").stdout


def test_imported_memories_have_their_cues_and_families(site, tmp_path):
    facts = [f"{word} squash the commits of tariff.py before merging." for word in ("Always", "Never")]
    first, second = (site.workspace.remember(fact) for fact in facts)
    copy = capsulekit.init(tmp_path / "copy", agent="support")
    copy.import_(site.write("all.jsonl", "".join(site.workspace.export())), embed=False)
    cue = copy.conversation("s").cue(Deed("Read", files=["tariff.py"]))
    assert (second.capsule_id[:8] in cue, "Always" in cue) == (True, False)
    assert re.search(f"Never.*{second.capsule_id[:8]}.*\n- earlier.*{first.capsule_id[:8]}", copy.wake().text)


def test_a_correction_stands_beside_each_repeat_and_takes_nothing_else_out_of_an_account(site):
    site.configure(recall={"model": "none"})
    said = "No, cancelled moorings are forfeited. Also, paint the buoys green."
    history = exchange("Refund cancelled moorings?", "Yes.") + exchange(said, "Remember (rule): Paint the buoys green.")
    [old] = site.workspace.conversation("one").add(history).memories
    site.workspace.conversation("two").add(exchange("What is left?", "We paint the buoys green."))
    site.workspace.remember("Buoys are yellow now.", replaces=old.capsule_id)
    assert 'buoys green." (Corrected since' in part(site.wake(), "The agent's last words")
    account = site.workspace.hint("Are cancelled moorings refunded or forfeited?").text
    assert ("are forfeited" in account, "green" in account) == (True, False)


def test_a_correction_keeps_the_day_and_the_importance(site):
    [old] = (
        site.workspace.conversation("s").add(exchange("Hm.", "Remember (event, on today): Renew the lisence.")).memories
    )
    new = site.workspace.remember("Renew the licence.", replaces=old.capsule_id)
    assert (new.importance, "licence" in part(site.wake(), "Due now")) == (old.importance, True)
    site.workspace.remember("Renew the licence on 2 May.", replaces=new.capsule_id)
    assert "Due now" not in site.wake()


@pytest.mark.parametrize("essence", ["Use diesel.", "The launch must use diesel, since its tank is old."])
@pytest.mark.parametrize("is_forgotten", [True, False])
def test_a_like_statement_of_another_thing_is_neither_corrected_nor_forgotten(site, essence, is_forgotten):
    said = "The ferry must use diesel, since its tank is old and the yard is shut until spring."
    site.workspace.conversation("one").add(exchange(said, "Agreed."))
    old = site.workspace.remember(essence).capsule_id
    site.workspace.forget(old) if is_forgotten else site.workspace.remember("Use petrol.", replaces=old)
    assert f'"{said}" [L1]' in site.wake()
