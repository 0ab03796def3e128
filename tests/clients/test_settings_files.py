import json

from hypothesis import given
from hypothesis import strategies as st

from capsulekit.clients.settings_files import edited, read_settings

WORDS = st.sampled_from(["a", "b", "//", "/*", '"', "é", "}"])
VALUES = st.recursive(
    st.none() | st.integers(2, 9) | WORDS, lambda inner: st.lists(inner) | st.dictionaries(WORDS, inner), max_leaves=12
)
SETTINGS = st.dictionaries(WORDS, VALUES)


@given(SETTINGS, SETTINGS, st.sampled_from([None, 2, "\t"]))
def test_an_edit_gives_the_wanted_value_and_keeps_the_comment(tmp_path_factory, before, wanted, indent):
    text = edited(f"{{ // mine\n{json.dumps(before, indent=indent)[1:]}", wanted)
    (file := tmp_path_factory.getbasetemp() / "settings.json").write_text(text, encoding="utf-8")
    assert read_settings(file) == wanted
    assert "// mine" in text


@given(SETTINGS, VALUES, st.sampled_from([None, 2, "\t"]))
def test_adding_and_removing_gives_the_same_text(settings, ours, indent):
    text = json.dumps(settings, indent=indent)
    assert edited(edited(text, settings | {"ours": ours}), settings) == text
