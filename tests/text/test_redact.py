import pytest

from capsulekit.text.redact import MASK, redact

# Put together here, so that no scanner takes this file for a leak.
BODY = "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"
PEM = "-----BEGIN RSA PRIVATE" + " KEY-----\n{}\nMIIEowIBAAKCAQEAxxxx"
SECRETS = [
    ("AKIA{}", "IOSFODNN7EXAMPLE"),
    *(
        (prefix + "{}", BODY)
        for prefix in ("ghp_", "github_pat_", "sk-", "sk-ant-api03-", "sk_live_", "xoxb-", "AIza", "hf_")
    ),
    ("eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxMjM0In0.{}", BODY),
    (PEM + "\n-----END RSA PRIVATE KEY-----", BODY),
    (PEM, BODY),
    ("postgresql://shop:{}@db.example.com/shop", "p@ss/word"),
    ("redis://:{}@cache:6379", "sesame"),
    ("https://example.com/?access_token={}", "sesame"),
    ("Authorization: Bearer {}", BODY),
    ("Authorization: Basic {}", "dXNlcjpwYXNz"),
    ("curl -u me:{} https://example.com", "sesame"),
    ("DB_PASSWORD={}", "sesame"),
    ("export SMTP_PASS='{}'", "open sesame"),
    ("AWS_SECRET_ACCESS_KEY={}", "wJalrXUtnFEMI/K7MDENG/bPxRfiCY"),
    ("aws_secret_access_key = {}", "wJalrXUtnFEMI/K7MDENG/bPxRfiCY"),
    ("STRIPE_KEY={}", BODY),
    ('{{"apiKey": "{}"}}', "sesame"),
    ('{{\\"password\\": \\"{}\\"}}', "sesame"),
    ("db:\n  password: {}\n  host: x", "sesame"),
    ("the password is {}", "hunter22"),
    ("DB_PASSWORD={}", "$uperSecret"),
    ("login --password {}", "correcthorse"),
    ("DB_\x1b[01;31mPASSWORD\x1b[m\x1b[K={}", "sesame"),
    ("password:\t{}", "hunter22"),
]


@pytest.mark.parametrize(("frame", "secret"), SECRETS)
def test_secrets_are_masked_once(frame, secret):
    masked = redact(f"before\n{frame.format(secret)}\nafter")
    assert secret[-6:] not in masked
    assert MASK in masked
    assert masked.startswith("before\n")
    assert masked.endswith("\nafter")
    assert redact(masked) == masked


@pytest.mark.parametrize(
    "text",
    [
        "commit 394f81fa9c1d2e3b4a5968778695a4b3c2d1e0f9, session 7e4cbdb9-104d-420e-9fce-475384f3904f",
        "max_tokens=4096 and the token count is 12345678",
        "token = get_token(user2)\npassword = os.environ['P1']\nif token==other:",
        'password_env = "MAIL_PASSWORD"\nAPI_KEY=$API_KEY\nTOKEN=${TOKEN}',
        "http://localhost:8080/users/me@example.com and git@github.com:a/b.git",
        "the task-list-for-the-next-release-2026 and a risk-assessment-of-the-new-feature",
        "Reset the password: click the link. The secret is patience.",
        "--- PASS: TestResume_WithTwoSessions1 (0.1s)",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert redact(text) == text


def test_no_secret_reaches_the_store_the_files_or_the_output(site):
    token = "ghp_" + BODY
    site.write("key.pem", PEM.format(BODY))
    site.database("users.db", f"CREATE TABLE u (password); INSERT INTO u VALUES ('{BODY}')")
    site.configure(
        {"title": "Text", "text": token},
        {"title": "Cut", "source": "command", "command": f"echo {'x' * 280} {token}"},
        {"title": "Failed", "source": "command", "command": f"echo {token} >&2; false"},
        {"title": "Key", "source": "file", "path": "key.pem", "limit": 2},
        {"title": "Rows", "source": "sql", "database": "users.db", "query": "SELECT * FROM u"},
    )
    printed = site.run("note", "doing", token, "--why", token).stdout + site.run("wake").stdout
    assert BODY[:8] not in printed
    assert BODY[:8].encode() not in site.stored_bytes()
