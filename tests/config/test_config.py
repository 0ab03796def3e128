import pytest

SECTION = '[[section]]\ntitle = "T"\n'


@pytest.mark.parametrize(
    ("toml", "named"),
    [
        ("[budgte]", ("'budgte'", "Did you mean 'budget'")),
        ("[budget]\nline = 5", ("'line'", "Did you mean 'lines'")),
        ('[budget]\nlines = "many"', ("[budget]", "'lines'", "int")),
        ("[budget]\nbytes = 5", ("'bytes'", ">= 300")),
        (SECTION + 'txet = "x"', ("'txet'", "Did you mean 'text'")),
        (SECTION + 'source = "sql"\ndatabase = "a"\nqeury = "x"', ("'qeury'", "Did you mean 'query'")),
        (SECTION + 'source = "git"\nlimt = 3', ("'limt'", "Did you mean 'limit'")),
        (SECTION + 'database = "a"\nsorce = "sql"\nquery = "x"', ("'sorce'", "Did you mean 'source'")),
        ('[[section]]\ntitel = "T"\nsource = "port"\nport = 1', ("'titel'", "Did you mean 'title'")),
        (SECTION + 'source = "sql"\ndatabase = "a"', ("'query' is missing",)),
        (SECTION + 'source = "comand"', ("'T'", "Did you mean 'command'")),
        (SECTION + 'text = "x"\nrole = "rule"', ("Did you mean 'rules'",)),
        (SECTION + 'text = "x"\nagents = ["mian"]', ("Did you mean 'main'",)),
        (SECTION, ("exactly one of",)),
        ('[section]\ntitle = "T"', ("[[section]]",)),
        ('[agent]\nname = "../up"', ("cannot name an agent",)),
        ('agent = "me"', ("must be a table",)),
        ("My settings\n[agent]", ("not valid TOML", "line 1")),
        ("a = " + "[" * 5000, ("nested too deeply",)),
        ("[agent]".encode("utf-16"), ("Save it as UTF-8",)),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistake_names_its_place_and_the_nearest_valid_spelling(site, toml, named):
    site.write("capsule.toml", toml)
    message = site.run("wake", status=2).stderr
    assert all(part in message for part in named), message


def test_bom_crlf_and_letter_case_change_nothing(site):
    site.write("capsule.toml", '\ufeff\r\n[[Section]]\r\nTitle = "T"\r\nSOURCE = "Command"\r\nCommand = "echo hi"\r\n')
    assert "## T\n- hi\n" in site.wake()
