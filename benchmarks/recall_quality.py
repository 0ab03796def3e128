"""Evidence recall and the distiller's yield. Takes LoCoMo's and LongMemEval's JSON files."""

import sys
import tempfile
from pathlib import Path

from conversations import figures, histories


def report(path: Path) -> None:
    results, lines, cited, evidence, cited_evidence = [], 0, 0, 0, 0
    for history in histories(path):
        with tempfile.TemporaryDirectory() as home, history.ingested(Path(home)) as workspace:
            for question in history.questions:
                hits = workspace.recall(question.text, limit=50, now=question.asked_at).hits
                results.append((question, [hit.transcript_ref for hit in hits]))
            refs = {ref for memory in workspace.memories().memories for ref in memory.refs}
        needed = {ref for question in history.questions for ref in question.evidence}
        lines, cited = lines + sum(map(len, history.transcripts.values())), cited + len(refs)
        evidence, cited_evidence = evidence + len(needed), cited_evidence + len(needed & refs)
    print(f"{path.name}: {len(results)} questions, {figures(results)}")
    print(f"  memories cite {cited / lines:.1%} of the lines, and {cited_evidence / evidence:.1%} of the evidence")


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        report(Path(argument))
