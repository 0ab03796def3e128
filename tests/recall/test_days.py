import pytest
from helpers import jsonl


def said(site, name, text, timestamp):
    site.workspace.ingest(site.write(f"{name}.jsonl", jsonl({"role": "user", "content": text, "timestamp": timestamp})))


def texts(site, query, **options):
    return [hit.text for hit in site.workspace.recall(query, **options).hits]


def test_days_are_the_users_and_json_stays_in_utc(site, zone):
    zone("America/Los_Angeles")
    said(site, "evening", "Oil the winch", "2026-03-09T05:30:00Z")  # on the 8th, which has 23 hours
    said(site, "night", "Paint the winch", "2026-03-09T07:30:00Z")
    assert texts(site, "winch", since="2026-03-08", until="2026-03-08") == ["Oil the winch"]
    assert texts(site, "winch", since="2026-03-09") == ["Paint the winch"]
    [turn] = texts(site, "what did we do yesterday?", now="2026-03-09T20:00")
    assert "Oil the winch" in turn
    assert "2026-03-08\n- 22:30 Oil the winch" in site.run("sessions").stdout
    assert "2026-03-08" in site.run("recall", "oil").stdout
    assert site.json("recall", "oil")["hits"][0]["time"] == "2026-03-09T05:30:00Z"


def test_a_year_of_two_digits_is_a_year(site):
    assert site.workspace.note("next", "Renew the mooring", on="13/03/60").on == "2060-03-13T00:00:00Z"


def test_a_note_shows_from_the_users_midnight(site, zone):
    zone("Asia/Tokyo")
    assert site.workspace.note("next", "Renew the mooring", on="2090-03-03").on == "2090-03-02T15:00:00Z"
    assert "[shows from 2090-03-03]" in site.run("note", "list").stdout


@pytest.mark.parametrize("name", ["America/Los_Angeles", "Asia/Tokyo"])
def test_a_date_in_a_log_is_that_day_everywhere(site, zone, name):
    zone(name)
    site.workspace.ingest(site.write("log.md", "# 2 March 2026\n\nThe winch is stiff.\n\n23:30 The winch is free.\n"))
    assert len(texts(site, "winch", since="2026-03-02", until="2026-03-02")) == 2
