"""capsulekit beside mem0 and MemPalace, on the same data and the same model file. Takes LoCoMo's JSON file.

Each runs from its own environment, with a scratch HOME, no telemetry and no network. Needs Linux.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import coding_sessions
from conversations import History, figures, histories
from huggingface_hub import hf_hub_download

from capsulekit.text.prose import STOP_WORDS

HERE = Path(__file__).resolve().parent
MODEL = "Xenova/all-MiniLM-L6-v2"
MODEL_FILES = ("config.json", "special_tokens_map.json", "tokenizer_config.json", "tokenizer.json", "vocab.txt")
PACKAGES = {
    "capsulekit": [str(HERE.parent)],
    "mem0": ["mem0ai==2.2.1", "fastembed"],
    "MemPalace": ["mempalace==3.11.0", "tokenizers<1"],
}
WAKE = {"capsulekit": ["capsule", "wake"], "MemPalace": ["mempalace", "wake-up"]}
MEMORIES, COLD_RUNS = 2000, 7
PASSAGE = 800  # characters


class Installed(NamedTuple):
    name: str
    programs: Path
    home: Path

    def run(self, program: str, *arguments: str | Path) -> float:
        environment = {
            **dict.fromkeys(("HOME", "TMPDIR", "FASTEMBED_CACHE_PATH"), str(self.home)),
            **dict.fromkeys(("MEM0_TELEMETRY", "ANONYMIZED_TELEMETRY"), "False"),
            "PATH": "/usr/bin:/bin",
            "OPENAI_API_KEY": "dummy",
            "HF_HUB_OFFLINE": "1",
        }
        command = ["unshare", "--net", "--map-root-user", self.programs / program, *arguments]
        started = time.perf_counter()
        done = subprocess.run(command, cwd=self.home, env=environment, input=b"", capture_output=True)
        if done.returncode:
            raise SystemExit(f"{self.name} failed:\n{done.stderr.decode()[-3000:]}")
        return time.perf_counter() - started

    def job(self, **job: object) -> dict[str, Any]:
        file = self.home / f"{uuid.uuid4()}.json"
        file.write_text(json.dumps(job))
        whole = self.run("python", HERE / "peer_driver.py", self.name, file, file)
        return json.loads(file.read_text()) | {"whole": whole}


def install(name: str, folder: Path) -> Path:
    programs = folder / name / "bin"
    if not programs.exists():
        subprocess.run([sys.executable, "-m", "venv", folder / name], check=True)
    subprocess.run([programs / "pip", "install", "--quiet", *PACKAGES[name]], check=True, capture_output=True)
    return programs


def fresh(name: str, programs: Path, scratch: str) -> Installed:
    product = Installed(name, programs, Path(tempfile.mkdtemp(dir=scratch)))
    if name == "mem0":
        _place_model(_as_if_downloaded(product.home, "all-MiniLM-L6-v2-onnx"))
        lists = _as_if_downloaded(product.home, "bm25")  # this "model" is only lists of stop words
        for language in (*_LANGUAGES.split(), "english"):
            (lists / f"{language}.txt").write_text("\n".join(STOP_WORDS))
        (lists / "config.json").write_text("{}")
    else:
        folder = product.home / ".cache/chroma/onnx_models/all-MiniLM-L6-v2/onnx"
        _place_model(folder)
        if name == "capsulekit":
            product.run("capsule", "init")
            with (product.home / "capsule.toml").open("a") as config:
                config.write(f'[[section]]\ntitle = "Memories"\nsource = "memories"\n[recall]\nmodel = "{folder}"\n')
            product.run("capsule", "note", "priority", "Plan the family camping trip")
    return product


_LANGUAGES = (
    "arabic danish dutch finnish french german greek hungarian italian norwegian portuguese romanian russian "
    "spanish swedish turkish"
)


def _as_if_downloaded(cache: Path, model: str) -> Path:
    repository, revision = cache / f"models--Qdrant--{model}", "0" * 40
    for folder in ("refs", f"snapshots/{revision}"):
        (repository / folder).mkdir(parents=True)
    (repository / "refs/main").write_text(revision)
    return repository / "snapshots" / revision


def _place_model(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name in MODEL_FILES:
        shutil.copy(hf_hub_download(MODEL, name), folder / name)
    shutil.copy(hf_hub_download(MODEL, "onnx/model_quantized.onnx"), folder / "model.onnx")


def lines_of(history: History, *, dated: bool) -> list[tuple[str, str]]:
    return [
        (f"[{each['timestamp'][:10]}] " * dated + f"{each['name']}: {each['content']}", f"{name}#line_{number}")
        for name, messages in history.transcripts.items()
        for number, each in enumerate(messages, 1)
    ]


def speed(products: list[Installed], source: list[History]) -> dict[str, dict[str, float]]:
    """The products take turns in every measurement, so that a busy moment slows all alike."""
    lines = [line for history in source for line in lines_of(history, dated=False)][:MEMORIES]
    queries = [question.text for history in source[:3] for question in history.questions][::4]
    rows: dict[str, dict[str, list[float]]] = {}

    def add(measure: str, product: Installed, *values: float) -> None:
        rows.setdefault(measure, {}).setdefault(product.name, []).extend(values)

    for product in products:
        written = product.job(writes=lines)
        add("writes a second, until acknowledged", product, written["acknowledged"])
        add("writes a second, until searchable by meaning", product, written["searchable"])
    for number in range(COLD_RUNS):
        for product in products:
            if product.name in WAKE:
                add("cold wake, ms", product, 1000 * product.run(*WAKE[product.name]))
            add("cold recall, ms", product, 1000 * product.job(queries=[queries[number]])["whole"])
            warm = product.job(queries=[queries[-1], *queries[number::COLD_RUNS]])
            add("warm recall, ms", product, *(1000 * seconds for seconds in warm["seconds"][1:]))
            add("peak memory of recall, MB", product, warm["megabytes"])
    return {
        measure: {name: round(statistics.median(each), 1) for name, each in row.items()}
        for measure, row in rows.items()
    }


def four_writers(product: Installed, source: list[History]) -> str:
    first, *lines = lines_of(source[0], dated=False)[:61]
    product.job(writes=[first])
    with ThreadPoolExecutor(4) as pool:
        acknowledged = sum(pool.map(lambda n: product.job(contend=lines[n::4])["acknowledged"], range(4)))
    return f"of 60 writes, {acknowledged} acknowledged and {product.job(count=True)['count'] - 1} stored"


def quality(name: str, programs: Path, scratch: str, source: list[History]) -> dict[str, float]:
    """We ingest the transcripts. The peers get each line with its date and speaker in the text."""
    results = []
    for history in source:
        if name == "capsulekit":
            with history.ingested(Path(tempfile.mkdtemp(dir=scratch))) as workspace:
                found = [workspace.recall(each.text, limit=50, now=each.asked_at).hits for each in history.questions]
            refs = [[hit.transcript_ref for hit in hits] for hits in found]
        else:
            queries = [each.text for each in history.questions]
            refs = fresh(name, programs, scratch).job(writes=lines_of(history, dated=True), queries=queries, limit=50)[
                "hits"
            ]
        results += zip(history.questions, refs, strict=True)
    return figures(results)


def on_coding_sessions(product: Installed, folder: Path) -> dict[str, float]:
    """The share of questions with an answering line among five hits. The peers get what was said, in passages."""
    asked = list(coding_sessions.questions(folder))
    with coding_sessions.ingested(folder, product.home.parent / "coding") as workspace:
        if product.name == "capsulekit":
            hits = [[hit.transcript_ref for hit in workspace.recall(each.text, limit=5).hits] for each in asked]
        else:
            query = "SELECT t.name, line, text FROM messages JOIN transcripts t ON t.id = transcript_id WHERE role IN"
            writes = [
                (text[start : start + PASSAGE], f"{name}#line_{line}")
                for name, line, text in workspace.context.db.run(f"{query} (?, ?)", "user", "assistant")
                for start in range(0, len(text), PASSAGE)
                if text[start : start + PASSAGE].strip()
            ]
            found = product.job(writes=writes, queries=[each.text for each in asked], limit=15)["hits"]
            hits = [list(dict.fromkeys(refs))[:5] for refs in found]
    answered = [(each.kind, any(map(each.is_answered_by, refs))) for each, refs in zip(asked, hits, strict=True)]
    return {kind: round(statistics.fmean(ok for its, ok in answered if its == kind), 3) for kind in dict(answered)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("locomo", type=Path)
    parser.add_argument("--environments", type=Path, default=HERE.parent / ".tools/peers", help="kept between runs")
    parser.add_argument("--only", choices=("speed", "writers", "quality", "coding"))
    parser.add_argument("--sessions", type=Path, help="coding sessions with their questions; see coding_sessions.py")
    arguments = parser.parse_args()
    source, programs = (
        histories(arguments.locomo),
        {name: install(name, arguments.environments.resolve()) for name in PACKAGES},
    )
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.only in (None, "speed"):
            for measure, row in speed([fresh(*each, scratch) for each in programs.items()], source).items():
                print(f"{measure}: {row}", flush=True)
        for name, its_programs in programs.items():
            if arguments.only in (None, "writers"):
                print(f"four writers, {name}:", four_writers(fresh(name, its_programs, scratch), source), flush=True)
            if arguments.only in (None, "quality"):
                print(f"LoCoMo, {name}:", quality(name, its_programs, scratch, source), flush=True)
            if arguments.only in (None, "coding") and arguments.sessions:
                found = on_coding_sessions(fresh(name, its_programs, scratch), arguments.sessions)
                print(f"coding sessions, {name}:", found, flush=True)


if __name__ == "__main__":
    main()
