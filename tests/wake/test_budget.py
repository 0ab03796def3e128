import re
import shlex

from hypothesis import given, settings
from hypothesis import strategies as st

from capsulekit.config.schema import ROLES

words = st.text(alphabet="abc xyz語漢🙂é", min_size=1, max_size=120).map(str.strip)
sections = st.lists(st.tuples(st.sampled_from(ROLES), st.lists(words, min_size=1, max_size=40)), max_size=14)


def lines(prefix, number, width=20):
    return "\n".join(f"- {prefix}{n} {'x' * width}" for n in range(number))


def test_limits_hold_rules_survive_and_every_item_is_accounted_for(site):
    @settings(max_examples=150)
    @given(sections, st.integers(3, 120), st.integers(300, 9500))
    def holds(drawn, most_lines, most_bytes):
        tables = [
            {"title": f"S{n}", "role": role, "text": "\n".join(f"- <{n}.{i}> {item}" for i, item in enumerate(items))}
            for n, (role, items) in enumerate(drawn)
        ]
        site.configure(*tables, budget={"lines": most_lines, "bytes": most_bytes})
        woken = site.workspace.wake(record=False)

        assert len(woken.text.encode()) <= most_bytes
        assert len((site.home / ".capsule.md").read_text().splitlines()) <= most_lines
        counted = sum(int(number) for number in re.findall(r"\((\d+) more", woken.text))
        assert counted + sum(report.shown for report in woken.sections) == sum(r.total for r in woken.sections)
        for n, table in enumerate(tables):
            report = next(report for report in woken.sections if report.title == f"S{n}")
            whole = [line for line in table["text"].split("\n") if line.rstrip() + "\n" in woken.text]
            assert (report.shown, report.total) == (len(whole), len(drawn[n][1]))
            assert report.shown == woken.text.count(f"<{n}.")

        rules = "".join(f"\n## {t['title']}\n{t['text']}\n" for t in tables if t["role"] == "rules")
        first_line_and_notice = 160
        if len(rules.encode()) + first_line_and_notice <= most_bytes and len(rules.splitlines()) + 2 <= most_lines:
            assert all(
                table["text"].rstrip() in woken.text
                for table in tables
                if table["role"] == "rules" and " \n" not in table["text"]
            )

    holds()


def test_rules_print_last_and_outlive_a_flood(site):
    site.configure(
        {"title": "Rules", "role": "rules", "text": lines("rule", 10)},
        {"title": "Flood", "text": lines("row", 500)},
        {"title": "Me", "role": "identity", "text": "I am me."},
    )
    text = site.wake()
    assert text.index("I am me.") < text.index("row0") < text.index("rule0") < text.index("rule9")
    assert "OVER BUDGET" not in text
    assert len((site.home / ".capsule.md").read_text().splitlines()) == 99


def test_the_command_after_more_shows_the_rest(site):
    site.configure({"title": "Bob's $(list)", "text": lines("row", 500)})
    command = re.search(r"\d+ more: `(.*)`", site.run("wake", "--agent", "billing").stdout)[1]
    assert site.run(*shlex.split(command)[1:]).stdout.count("- row") == 500


def test_an_overflowing_core_is_said_in_the_first_line_and_fails_check(site):
    site.configure(
        {"title": "Me", "role": "identity", "text": lines("me", 60)},
        {"title": "Rules", "role": "rules", "text": lines("rule", 60)},
    )
    text = site.wake()
    assert "OVER BUDGET" in text.splitlines()[0]
    assert "rule59" in text
    assert "over_budget" in [finding.code for finding in site.workspace.check().findings]


def test_sections_share_space_fairly(site):
    site.configure(*({"title": f"S{n}", "text": lines(f"s{n}-", 200)} for n in range(3)))
    shown = [report.shown for report in site.workspace.wake().sections if report.title.startswith("S")]
    assert max(shown) - min(shown) <= 1
    assert min(shown) > 25


def test_the_handoff_gets_its_floor_then_the_leftovers(site):
    for n in range(90):
        site.workspace.note("done", f"step {chr(0x4E00 + n)} " + "y" * 150)
    roomy = len(site.wake().partition("## Handoff")[2].encode())
    site.configure({"title": "Flood", "text": lines("row", 90, width=200)})
    tight = len(site.wake().partition("## Handoff")[2].encode())
    assert 3990 <= tight < 4500 < 9000 < roomy


def test_the_priority_comes_before_the_handoff_and_state(site):
    site.configure({"title": "Flood", "text": lines("row", 90)}, budget={"lines": 8, "bytes": 500})
    site.workspace.note("doing", "z" * 400)
    site.workspace.note("priority", "Clear the queue", why="bank closes")
    assert "Clear the queue (why: bank closes)" in site.wake()
