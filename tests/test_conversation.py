import pytest
from helpers import exchange, on_both_stores, part

import capsulekit

pytestmark = on_both_stores


def test_a_turn_needs_no_file_and_reaches_the_next_start(site):
    talk = site.workspace.conversation("monday")
    assert "## Remembering" in talk.start().text
    turn = talk.add(exchange("Answer in Dutch.", "Goed.\n\nRemember (rule): Answer in Dutch."))
    assert (turn.reply, turn.ref, turn.memories[0].transcript_ref) == ("Goed.", "monday#line_2", "monday#line_2")
    woken = site.workspace.conversation("tuesday").start()
    assert woken.memories == [turn.memories[0].capsule_id]
    assert "Answer in Dutch." in part(woken.text, "Last request")


def test_the_whole_history_can_be_added_again_as_the_user_saw_it(site):
    talk, history = site.workspace.conversation("monday"), [{"role": "system", "content": "Be kind."}]
    for typed, reply in [("One?", "Yes.\nRemember: The first is blue."), ("Two?", "Yes."), ("One?", "No.")]:
        turn = talk.add([*history, *exchange(typed, reply)])
        history += exchange(typed, turn.reply)
    assert talk.add(history[-4:]).ref == talk.add(history).ref == "monday#line_6"
    assert site.said("user") == ["One?", "Two?", "One?"]


def test_each_context_is_given_a_memory_once(site):
    site.configure(recall={"model": "none"})
    memory, talk = site.workspace.remember("cart.py rounds for each line"), site.workspace.conversation("monday")
    given = [talk.hint("Why is cart.py off?").memories for _ in range(2)]
    assert given == [[memory.capsule_id], []]


@pytest.mark.parametrize("messages", ["hello", [{"content": "hello"}], [*exchange("a", "b"), 7]])
def test_messages_of_another_shape_are_refused_whole(site, messages):
    with pytest.raises(capsulekit.BadInput, match="nothing was added"):
        site.workspace.conversation("monday").add(messages)
    assert site.said() == []
