import pytest

from capsulekit.text.markdown import blocks

TEXT = """Title
=====
Edit **only** `__init__.py`, where 2**8 is 2**8.

1. First
   - nested

~~~
# no heading
~~~

| Port | Use |
|---|---|
| 80 | web |
"""


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_blocks_come_without_their_marks_and_with_their_lines(line_end):
    assert [(block.shape, block.text, block.start) for block in blocks(TEXT.replace("\n", line_end))] == [
        ("heading", "Title", 0),
        ("text", "Edit only `__init__.py`, where 2**8 is 2**8.", 2),
        ("item", "First", 4),
        ("item", "nested", 5),
        ("code", "# no heading\n", 7),
        ("item", "Port / Use", 11),
        ("item", "80 / web", 13),
    ]
