"""From the numbered lines of an export into the store: all of them, or none."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec

from capsulekit.config.context import Context
from capsulekit.errors import BadInput
from capsulekit.text.lines import one_line
from capsulekit.transfer.merge import Imported, Merge
from capsulekit.transfer.records import End, Record, redacted


def merge_export(
    context: Context, lines: Iterator[tuple[int, str]], number: int, *, may_leave_out: bool = False
) -> Imported:
    """`lines` are those after the header, which is line `number`."""
    decoder: msgspec.json.Decoder[Any] = msgspec.json.Decoder(Record | End)
    records, end = 0, None
    with context.db.writing():
        merge = Merge(context, may_leave_out=may_leave_out)
        for number, line in lines:
            with blaming(number):
                record = decoder.decode(line)
                if end:
                    raise BadInput("it follows the last record; import each export on its own")
                if not isinstance(record, End):
                    merge.add(redacted(record))
                    records += 1
                elif (end := record).records != records:
                    raise BadInput(f"it counts {end.records:,} records, and the file has {records:,}")
        if end is None:
            raise BadInput(f"line {number}: the file was cut short after it")
        merge.finish()
    warnings = []
    if strangers := one_line(", ".join(sorted(merge.agents - set(context.config.agent.names))), 500):
        warnings.append(f"it holds the agents {strangers}. To use them, list them under [agent].")
    if left_out := one_line(", ".join(merge.left_out), 500):
        warnings.append(f"these transcripts were left out, since the store has others of the same name: {left_out}.")
    return Imported(dict(merge.new), records - merge.new.total(), [], warnings)


@contextmanager
def blaming(number: int) -> Iterator[None]:
    try:
        yield
    except json.JSONDecodeError as error:
        raise BadInput(f"line {number + error.lineno - 1}: it is not valid JSON ({error.msg})") from None
    except UnicodeError:
        raise BadInput(f"line {number}: it is not UTF-8 text") from None
    except RecursionError:
        raise BadInput(f"line {number}: it is nested too deeply") from None
    except (BadInput, ValueError) as error:
        raise BadInput(f"line {number}: {one_line(str(error), 300)}") from None
