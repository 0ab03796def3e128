import psycopg
import pytest
from helpers import Site

import capsulekit


@pytest.mark.parametrize("mode", ["transaction", "session"])
def test_workspaces_behind_one_pooler_stay_apart(tmp_path, pgbouncer, mode):
    url = pgbouncer(mode)
    sites = [Site(tmp_path / name, url) for name in ("kiln", "wheel")]
    for turn in range(3):
        for site in sites:
            site.workspace.note("next", f"{site.home.name} {turn}")
            assert site.workspace.once(f"fire:{turn}", lambda: "hot").ran
    for site in sites:
        assert [note.text for note in site.workspace.notes()] == [f"{site.home.name} {turn}" for turn in range(3)]
        site.configure(recall={"model": "none"})
        memory = site.workspace.remember(f"The {site.home.name} is new")
        assert [hit.text for hit in site.workspace.recall("what is new?").hits] == [memory.essence]
        assert memory.essence in "".join(site.workspace.export())
        site.workspace.forget(memory.capsule_id)
        site.workspace.close()
    with psycopg.connect(url, prepare_threshold=None) as stranger:
        assert "capsule_" not in stranger.execute("SHOW search_path").fetchone()[0]


def test_a_pooler_without_transactions_is_refused(tmp_path, pgbouncer):
    with pytest.raises(capsulekit.StoreError, match="pool sessions or transactions"):
        Site(tmp_path / "kiln", pgbouncer("statement")).workspace.note("next", "Glaze")
