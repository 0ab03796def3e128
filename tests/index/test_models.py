import json
import os
import shutil
import socket
import zlib
from http.server import SimpleHTTPRequestHandler

import numpy as np
import onnxruntime
import pytest
from chat_server import serving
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


def recalled_from_the_hub_at(site, address, **settings):
    site.configure(recall={"model": "someone/model"})
    hub = {"HF_ENDPOINT": address, "HF_HUB_CACHE": str(site.home / "hub"), "HF_HUB_OFFLINE": "0", **settings}
    return json.loads(site.run("recall", "pump", "--json", env=os.environ | hub).stdout)


def test_a_model_with_its_weights_in_another_file_is_downloaded_and_used(site):
    files, options = model_files.locate(site.workspace.context, insist=True), onnxruntime.SessionOptions()
    folder = site.write("served/tokenizer.json", files.tokenizer.read_bytes()).parent
    options.optimized_model_filepath = str(folder / "model.onnx")
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.optimized_model_external_initializers_file_name", "model.onnx_data")
    onnxruntime.InferenceSession(files.network, options)
    assert (folder / "model.onnx_data").stat().st_size > (folder / "model.onnx").stat().st_size

    class Hub(SimpleHTTPRequestHandler):
        def translate_path(self, path):
            return str(folder / path.partition("/resolve/main/")[2])

        def end_headers(self):
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header("ETag", f"{zlib.crc32(self.path.encode()):040x}")
            self.send_header("X-Error-Code", "EntryNotFound")  # it is read only with a 404
            super().end_headers()

    with serving(Hub) as address:
        assert recalled_from_the_hub_at(site, address)["by_meaning"]


def test_recall_answers_by_words_when_the_hub_is_silent(site):
    site.workspace.remember("The pump is loud")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        found = recalled_from_the_hub_at(site, f"http://127.0.0.1:{silent.getsockname()[1]}", HF_HUB_ETAG_TIMEOUT="1")
    assert ([hit["text"] for hit in found["hits"]], found["by_meaning"]) == (["The pump is loud"], False)
