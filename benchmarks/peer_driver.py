"""One job on one product, inside that product's own environment: peer_driver.py PRODUCT JOB.json RESULT.json."""

import json
import sys
import time
from pathlib import Path
from typing import Any


class Capsulekit:
    def __init__(self) -> None:
        import capsulekit

        self.workspace = capsulekit.open(Path.home())

    def write(self, text: str, ref: str) -> None:
        self.workspace.remember(text)

    def settle(self) -> None:
        assert self.workspace.consolidate().by_meaning

    def search(self, query: str, limit: int) -> list[str]:
        return [hit.text for hit in self.workspace.recall(query, limit=limit).hits]

    def count(self) -> int:
        return self.workspace.memories().total


class Mem0:
    def __init__(self) -> None:
        from mem0 import Memory

        vectors = {"path": str(Path.home() / "qdrant"), "embedding_model_dims": 384, "on_disk": True}
        self.memory = Memory.from_config(
            {
                "embedder": {"provider": "fastembed", "config": {"model": "sentence-transformers/all-MiniLM-L6-v2"}},
                "vector_store": {"provider": "qdrant", "config": vectors},
            }
        )

    def write(self, text: str, ref: str) -> None:
        self.memory.add(text, user_id="user", metadata={"ref": ref}, infer=False)

    def settle(self) -> None:
        assert self.memory.vector_store._get_bm25_encoder(), "mem0 would run without its keyword search"

    def search(self, query: str, limit: int) -> list[str]:
        found = self.memory.search(query, top_k=limit, filters={"user_id": "user"})
        return [hit["metadata"]["ref"] for hit in found["results"]]

    def count(self) -> int:
        return len(self.memory.get_all(filters={"user_id": "user"}, top_k=10_000)["results"])


class MemPalace:
    def __init__(self) -> None:
        from mempalace import mcp_server

        self.tools = mcp_server

    def write(self, text: str, ref: str) -> None:
        outcome = self.tools.tool_add_drawer("talks", "general", text, source_file=ref)
        if not outcome.get("success"):
            raise RuntimeError(outcome)

    def settle(self) -> None:
        """It embeds as it writes."""

    def search(self, query: str, limit: int) -> list[str]:
        found = self.tools.tool_search(query, limit=limit, candidate_strategy="union")
        return [hit["source_file"] for hit in found["results"]]

    def count(self) -> int:
        return self.tools.tool_status()["total_drawers"]


PRODUCTS = {"capsulekit": Capsulekit, "mem0": Mem0, "MemPalace": MemPalace}


def contend(name: str, writes: list[list[str]]) -> dict[str, Any]:
    acknowledged, product = 0, None
    for text, ref in writes:
        try:
            product = product or PRODUCTS[name]()
            product.write(text, ref)
            acknowledged += 1
        except Exception as refusal:  # noqa: BLE001 - each product refuses in its own way, and the refusals are counted
            print(refusal, file=sys.stderr)
        time.sleep(0.1)
    return {"acknowledged": acknowledged}


def work(name: str, job: dict[str, Any]) -> dict[str, Any]:
    product, result = PRODUCTS[name](), {"hits": [], "seconds": []}
    if writes := job.get("writes"):
        product.write(*writes[0])
        product.settle()  # loads the model
        started = time.perf_counter()
        for text, ref in writes[1:]:
            product.write(text, ref)
        result["acknowledged"] = (len(writes) - 1) / (time.perf_counter() - started)
        product.settle()
        result["searchable"] = (len(writes) - 1) / (time.perf_counter() - started)
    for query in job.get("queries", ()):
        started = time.perf_counter()
        result["hits"].append(product.search(query, job.get("limit", 10)))
        result["seconds"].append(time.perf_counter() - started)
    if job.get("count"):
        result["count"] = product.count()
    status = Path("/proc/self/status").read_text()
    return result | {"megabytes": int(status.partition("VmHWM:")[2].split()[0]) / 2**10}


if __name__ == "__main__":
    name, job_file, result_file = sys.argv[1:]
    del sys.argv[1:]  # one of the products reads it on import
    job = json.loads(Path(job_file).read_text())
    Path(result_file).write_text(json.dumps(contend(name, job["contend"]) if "contend" in job else work(name, job)))
