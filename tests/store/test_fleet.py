import threading

import fleet
import psycopg
import pytest
from helpers import Site
from postgres_server import free_port

import capsulekit
from capsulekit.store.postgres import Postgres


@pytest.mark.long
def test_agents_race_through_two_crashes_of_the_server(tmp_path, own_postgres):
    tally = fleet.race(tmp_path, own_postgres, agents=6, keys=300)
    assert (tally.twice, tally.lost, tally.unrecorded) == (0, 0, 0)
    assert tally.states["done"] > 280


def test_many_hosts_migrate_a_new_database_at_once(own_postgres):
    stores, barrier, answers = [Postgres(own_postgres.url, f"w{n % 2}") for n in range(12)], threading.Barrier(12), []

    def start(db):
        barrier.wait()
        answers.append(db.run("SELECT count(*) FROM notes"))
        db.close()

    threads = [threading.Thread(target=start, args=[db]) for db in stores]
    for step in ("start", "join"):
        for thread in threads:
            getattr(thread, step)()
    assert answers == [[(0,)]] * 12


def test_hosts_share_a_workspace_and_workspaces_stay_apart(tmp_path, postgres):
    with psycopg.connect(postgres, autocommit=True) as server:
        server.execute("CREATE TABLE IF NOT EXISTS public.migrations (number text)")
    names = ("Shop; --", "Shop; --", "shop --")
    one, other, stranger = (Site(tmp_path / str(n), postgres, name).workspace for n, name in enumerate(names))
    one.once("reply:1", lambda: "sent")
    one.remember("The yard closes on Fridays")
    assert not other.once("reply:1", str).ran
    assert other.recall("yard").hits
    assert stranger.once("reply:1", str).ran
    assert not stranger.recall("yard").hits
    assert not (one.home / ".capsule/store.db").exists()


def test_a_lease_goes_by_the_servers_clock(tmp_path, postgres, monkeypatch):
    workspace = Site(tmp_path, postgres).workspace
    workspace.claim("reply:1", lease="10m")
    monkeypatch.setattr("time.time", lambda: 4e9)
    assert workspace.action("reply:1").state == "running"


def test_while_the_server_is_down_wake_is_marked_and_once_refuses(tmp_path, own_postgres):
    site = Site(tmp_path, own_postgres.url)
    site.configure({"title": "Rules", "role": "rules", "text": "Never guess."})
    for kind in ("doing", "rule", "priority"):
        site.workspace.note(kind, f"My {kind} note")
    site.wake()
    own_postgres.stop()
    for text in (site.wake(), site.run("wake").stdout):
        assert all(part in text for part in ("Never guess.", "My rule note", "My priority note", "It may be stale."))
        assert "## Last handoff: Doing\n- My doing note" in text
    assert "Check that the server runs" in site.run("once", "k", "--", "touch", "ran", status=1).stderr
    assert not (site.home / "ran").exists()
    own_postgres.start()
    assert "stale" not in site.wake()


def test_an_action_is_recorded_though_the_server_restarts_during_it(tmp_path, own_postgres):
    restart = threading.Timer(0.3, own_postgres.start)

    def act():
        own_postgres.stop()
        restart.start()

    assert Site(tmp_path, own_postgres.url).workspace.once("k", act).state == "done"
    restart.join()


@pytest.mark.parametrize("password", ["hunter22", "hun@ter22", "hun/ter22", "hun%zzter22", "hun ter22"])
def test_a_password_is_never_printed(site, monkeypatch, password):
    site.configure(store={"workspace": "shop"})
    monkeypatch.setenv("CAPSULE_STORE_URL", f"postgresql://me:{password}@127.0.0.1:{free_port()}/shop")
    with pytest.raises(capsulekit.CapsuleError) as failure:
        capsulekit.open(site.home).note("doing", "x")
    assert "ter22" not in str(failure.value)
    assert "hun" not in str(failure.value)


def test_a_url_needs_a_workspace_name_which_init_makes_up(site, tmp_path, postgres, monkeypatch):
    monkeypatch.setenv("CAPSULE_STORE_URL", postgres)
    assert "[store] workspace" in site.run("wake", status=2).stderr
    assert capsulekit.init(tmp_path / "new").context.db.place.startswith("postgresql://")
