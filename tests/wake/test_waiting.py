"""Wake shows what is waiting, and the shadow points at what matters."""

import json
import re
import socket

import pytest
from helpers import part

import capsulekit


def tickets(site, answered, waiting):
    rows = ", ".join(f"({700 + n}, 'c{n}@example.com', {int(n < answered)})" for n in range(answered + waiting))
    site.database(
        "shop.db", f"CREATE TABLE tickets (id INTEGER PRIMARY KEY, email, replied); INSERT INTO tickets VALUES {rows}"
    )


def with_the_fix(site):
    fix = site.workspace.shadow().items[0].fix
    site.write("capsule.toml", f"{(site.home / 'capsule.toml').read_text()}\n{fix}")


@pytest.mark.parametrize("lines", range(3, 22, 2))
def test_open_rows_outlast_closed_ones_and_all_are_shown_or_counted(site, lines):
    tickets(site, answered=6, waiting=7)
    site.configure(budget={"lines": lines})
    with_the_fix(site)
    text = site.wake()
    assert text.count("row=open") + sum(map(int, re.findall(r"(\d+) of them open", text))) == 7
    assert "row=closed" not in text or text.count("row=open") == 7


def test_the_fix_closes_a_queue_of_any_length_and_a_later_one_edits_its_section(site):
    tickets(site, answered=30, waiting=150)
    with_the_fix(site)
    assert [(item.automated, item.fix) for item in site.workspace.shadow().items[:1]] == [("seen", "")]
    site.database("shop.db", "DELETE FROM tickets WHERE id > 735")
    site.wake()
    assert site.workspace.trace("703 was already answered", fix=True).fixed
    assert (site.home / "capsule.toml").read_text().count("[[section]]") == 1
    assert "id=703" in site.wake()


def test_a_section_that_is_too_short_is_mended_and_gets_no_twin(site):
    tickets(site, answered=0, waiting=9)
    site.configure(
        {"title": "Mine", "source": "sql", "database": "shop.db", "query": "SELECT id FROM tickets", "limit": 2}
    )
    assert site.workspace.shadow().items[0].fix.startswith("# In place of the section 'Mine':\n")


def test_weight_shares_the_space(site):
    counting = ({"title": title, "source": "command", "command": "seq 99", "limit": 99} for title in "AB")
    site.configure(next(counting), next(counting) | {"weight": 3}, budget={"lines": 44})
    light, heavy = (section.shown for section in site.workspace.wake().sections[:2])
    assert heavy > 2.5 * light > 0


def test_healthy_services_take_one_line_and_a_section_can_wait_for_trouble(site):
    errors = {"title": "Errors", "source": "command", "command": "cat errors", "only_if_wrong": True}
    site.write("errors", "")
    with socket.create_server(("127.0.0.1", 0)) as server:
        site.configure(errors, *({"title": name, "source": "port", "port": server.getsockname()[1]} for name in "ABC"))
        assert re.findall("(?m)^## .*", site.wake())[:2] == ["## 3 services are up: A, B, C", "## Where to look"]
    site.write("errors", "disk full")
    assert all(words in site.wake() for words in ("disk full", "## B\n- DOWN"))


def test_routine_collapses_and_each_other_agent_is_heard(site):
    site.configure(agent={"name": "support", "others": ["billing", "stock"]})
    site.run("--agent", "stock", "note", "observation", "Lids are out")
    site.workspace.note("done", "Renewed the lease")
    with capsulekit.open(site.home, agent="billing") as billing:
        for n in range(600):
            site.workspace.note("done", f"Round {n}: quiet")
            billing.note("observation", f"Queue {chr(97 + n % 9)} holds {n}")
    text = site.wake()
    assert part(text, "Done").count("\n") == 1
    assert all(words in text for words in ("600 times with other numbers", "Renewed the lease", "Lids are out"))


def test_records_filters_and_picks_fields_also_of_a_status_object(site):
    site.write(
        "orders.csv",
        "Nr;Kunde;Land;Status;Betrag\n1;Ute;DE;offen;5\n2;Jan;NL;offen;6\n3;Eva;DE;erledigt;7\nSumme;;;;18\n",
    )
    assert site.section(source="records", path="orders.csv")[1].startswith("2 open, 1 closed.")
    picked = site.section(source="records", path="orders.csv", where={"land": ["de"]}, fields=["kunde"])[1]
    assert picked == "1 open, 1 closed.\n- closed: Kunde=Eva\n- open: Kunde=Ute"
    assert "has no field 'name'" in site.section(source="records", path="orders.csv", fields=["name"])[1]
    site.write("status.json", json.dumps({"mode": "calm", "disk": {"free": 9}, "log": [{"a": 1}]}))
    assert (
        site.section(source="records", path="status.json", fields=["mode", "disk.free"])[1]
        == "- mode=calm, disk.free=9"
    )


def test_a_section_supplies_the_priority_and_the_loop_count_can_be_set(site):
    site.write("focus.txt", "Finish the audit")
    site.configure({"title": "Focus", "role": "priority", "file": "focus.txt"})
    assert "no_priority" not in [finding.code for finding in site.workspace.check().findings]
    site.run("init", "--loop", 4100)
    assert site.workspace.wake().loop == 4101
    assert "cannot go back" in site.run("init", "--loop", 7, status=2).stderr


def test_a_document_with_tick_boxes_is_no_queue_and_a_vague_fact_blames_nothing(site):
    site.write("essay.md", "The customer wrote a long letter.\n" * 20 + "- [ ] polish the ending\n- [x] find a title\n")
    site.write("chores.md", "- [ ] ring the bank\n- [x] post the lid\n")
    risks = {item.location: item.risk for item in site.workspace.shadow().items}
    assert risks["essay.md"] < 0.25 < risks["chores.md"]
    traced = site.workspace.trace("a customer wrote", fix=True)
    assert (traced.cause, traced.fixed) == ("unclear", False)


GENERATED = (
    "# Tender\n# AUTO-GENERATED by snapshot.py. DO NOT EDIT.\n\n## Vitals\n- Heartbeat: 3s ago\n- **Loop:** 812\n\n"
    + "".join(
        f"## Rules for {topic}\n" + f"- Never hurry {topic}.\n" * 9 for topic in ("mail", "money", "posts", "code")
    )
    + "".join(f"## Tool {name}\n" + f"- {name} does a thing\n" * 9 for name in "abcdefg")
    + "## People\n- Ines owns the shop\n\n## Pending work\n- Answer the printer\n\n"
    + "## Session 9: current state\nThe lids are late.\n\n## Session 10: current state\nThe lids have come.\n"
)


@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_init_from_a_generated_state_file(site, saved):
    (site.home / "capsule.toml").unlink()
    site.run("init", "--from", site.write("STATE.md", saved(GENERATED)))
    text = site.run("wake").stdout
    assert all(words in text for words in ("Ines", "Answer the printer", "lids have come", "Never hurry mail"))
    assert not [words for words in ("3s ago", "812", "lids are late", "DO NOT EDIT") if words in text]
    assert "too_many_rules" not in site.run("check", "--json", status=1).stdout
