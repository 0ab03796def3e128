import pytest
from helpers import on_both_stores

from capsulekit.store import passages
from capsulekit.store.settings import OLD_PASSAGES
from capsulekit.text.languages import other_forms

pytestmark = on_both_stores
ASKED = {
    "Die alten Häuser werden im Winter nicht geheizt.": ("Haus", "Was ist mit dem Haus?"),
    "Las facturas se enviaron por correo el lunes.": ("¿cuándo enviamos la factura?",),
    "Nous avons vendu les chevaux de la ferme.": ("cheval",),
    "Оплата счетов задерживается": ("когда оплатим счета?",),
    "청구서는 매달 말일에 보낸다": ("청구서를 누구에게 보내지?",),
    "돈은 금고에 둔다": ("돈을",),
}


@pytest.fixture
def found(site):
    site.configure(recall={"model": "none"})
    return lambda query: [hit.text for hit in site.workspace.recall(query).hits]


def test_a_word_is_found_in_another_form_and_stop_words_find_nothing(site, found):
    for fact in ASKED:
        site.workspace.remember(fact)
    wanted = {query: [fact] for fact, queries in ASKED.items() for query in queries}
    assert {query: found(query) for query in wanted} == wanted
    assert found("Werden die Boote nicht im Hafen sein?") == []


@pytest.mark.parametrize("text", ["Let the old man die in peace.", "Fix login bug", "del os.environ[en], de.po, el_id"])
def test_english_and_code_are_indexed_as_before(text):
    assert other_forms(text) == []


def test_a_passage_of_an_earlier_release_gets_its_other_forms_once(site, found, monkeypatch):
    fact, db = next(iter(ASKED)), site.workspace.context.db
    with monkeypatch.context() as earlier:
        earlier.setattr(passages, "other_forms", lambda _: [])
        site.workspace.remember(fact)
    assert found("Haus") == []
    with db.writing():
        OLD_PASSAGES.put(db, 250)
    site.workspace.consolidate()
    assert (found("Haus"), passages.count(db), OLD_PASSAGES.get(db)) == ([fact], 1, 0)
