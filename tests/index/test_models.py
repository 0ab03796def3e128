import json
import os
import shutil
import zlib

import numpy as np
import pytest
from helpers import chat

from capsulekit.cli import shared
from capsulekit.index import model_files
from capsulekit.store import passages
from capsulekit.text import embedder


@pytest.fixture
def own_model(site):
    files = model_files.locate(site.workspace.context, insist=True)
    shutil.copy(files.tokenizer, site.write("mine/model.onnx", files.network.read_bytes()).parent)
    site.configure(recall={"model": "mine"})
    return lambda: embedder.load(model_files.locate(site.workspace.context, insist=True))


def test_a_model_gets_its_own_pooling_and_query_prefix(site, own_model):
    plain = own_model()
    site.write("mine/config_sentence_transformers.json", json.dumps({"prompts": {"query": "query: "}}))
    assert np.allclose(own_model().embed("tea", is_query=True).vector, plain.embed("query: tea").vector)
    assert own_model().identity == plain.identity
    site.write("mine/1_Pooling/config.json", '{"pooling_mode_cls_token": true, "pooling_mode_mean_tokens": false}')
    assert own_model().embed("tea").vector @ plain.embed("tea").vector < 0.95
    assert own_model().identity != plain.identity


def test_the_checksum_is_taken_again_only_when_the_file_looks_changed(site, own_model):
    network = site.home / "mine/model.onnx"
    content, status = network.read_bytes(), network.stat()
    assert own_model().identity == f"{zlib.crc32(content):08x}"
    network.write_bytes(bytes(len(content)))
    os.utime(network, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert model_files.present(site.workspace.context).checksum == zlib.crc32(content)
    os.utime(network, ns=(status.st_atime_ns, status.st_mtime_ns + 10**9))
    assert model_files.present(site.workspace.context).checksum == zlib.crc32(bytes(len(content)))


@pytest.mark.usefixtures("own_model")
def test_a_pooling_that_we_lack_is_refused(site):
    site.write("mine/1_Pooling/config.json", '{"pooling_mode_max_tokens": true}')
    assert "pooling by max_tokens" in site.workspace.recall("tea").notices[0]


def test_an_interrupted_ingest_is_found_by_words_and_goes_on_with_the_newest(site):
    def interrupt(step, *_):
        if step == "Distilling":
            raise KeyboardInterrupt

    files = [site.write(f"{n}.jsonl", chat(f"Ok, crate {n}.", day=f"202{n}-01-01")) for n in (3, 5, 4)]
    with pytest.raises(KeyboardInterrupt):
        site.workspace.ingest(*files, progress=interrupt)
    db = site.workspace.context.db
    assert [row.terms[-1] for row in passages.not_embedded(db, 9) if not row.memory_id] == ["5", "4", "3"]
    assert len(db.best_by_words({"crate": 1}, "memory_id IS NULL", [], 9)) == 3
    site.workspace.consolidate()
    assert passages.count_not_embedded(db) == 0


def test_a_slow_step_says_once_how_long_it_will_take(monkeypatch, capsys):
    forecast = shared.Forecast()
    for second in range(10):
        monkeypatch.setattr(shared.time, "monotonic", lambda second=second: second)
        forecast("Embedding", 100 * second, 60_300)
    assert capsys.readouterr().err.count("Embedding takes about 10 minutes more") == 1
