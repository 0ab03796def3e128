"""Where the text went that someone had written into a generated file."""

import os

from capsulekit.config.context import Context
from capsulekit.text.lines import bullet
from capsulekit.wake import generated_files
from capsulekit.wake.blocks import Block, Item, Tier


def kept_copy_blocks(context: Context, *names: str) -> list[Block]:
    copies = {name: generated_files.keep_if_foreign(context.generated(name)) for name in names}
    items = [
        Item(
            bullet(
                f"{name} held text that was not generated; it is now in {os.path.relpath(copy, context.paths.project)}"
            ),
            Tier.REST,
        )
        for name, copy in copies.items()
        if copy
    ]
    return [Block(title="Kept copies", part="handoff", tier=Tier.REST, items=items)] if items else []
