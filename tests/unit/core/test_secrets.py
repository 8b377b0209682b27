import base64
import json
import random

import pytest

from ctxweb.core import secrets
from ctxweb.core.messages import Kind, Message, Part, Role
from ctxweb.core.secrets import MASK, Secrets
from tests.support.secrets import ten_kinds

WORDY, SHORT = "plum" + "orchardgate", "otter" + "42"
ODD, NOISE = "Tr!ck" + "y#9&z$", "q7Zp2" + "Lm9Xw4Rt8" + "Kd3Vb6"


def session(*texts, call="{}"):
    parts = [Part(Kind.CALL, call, "1", "Read"), *(Part(Kind.RESULT, text, "1") for text in texts)]
    return Secrets.of([Message(Role.USER, tuple(parts))])


@pytest.mark.parametrize("kind", ten_kinds())
def test_each_kind_is_masked_in_plain_text_in_json_and_under_line_numbers(kind):
    for seed in range(50):
        value, text = ten_kinds(seed)[kind]
        text = f"before 密\n{text}\nafter"
        numbered = "".join(f"{at:6}\t{line}\r\n" for at, line in enumerate(text.splitlines()))
        for masked in (
            secrets.mask(text),
            secrets.mask(numbered),
            json.loads(secrets.mask(json.dumps({"content": text})))["content"],
        ):
            assert value[-8:] not in masked and masked.count(MASK) == 1
            assert "before 密" in masked and "after" in masked
            assert secrets.mask(masked) == masked


@pytest.mark.parametrize(
    ("setting", "value"),
    [
        ("export PGPASSWORD={}", WORDY),
        ("JWT_SECRET={}\nPORT=80", WORDY),
        ("  password: {}\n  port: 80", WORDY),
        ("DB_PASS='{}'", ODD),
        ("DB_PASSWORD={}", ODD),
        ('DB_PASSWORD="{}"', "plum orchard gate"),
        ('password: str = "{}"', SHORT),
        ('os.environ["SHOP_API_KEY"] = "{}"', NOISE),
        ("define('DB_PASSWORD', '{}');", SHORT),
        ("- name: DB_PASSWORD\n  value: {}", SHORT),
        ("<password>{}</password>", SHORT),
        ("Server=db;Password={};Database=shop", SHORT),
        ("GET /v1?access_token={}&page=2", NOISE),
        ("MAPS_KEY={}", NOISE),
        ("NEXT_AUTH_SECRET={}", WORDY),
        ("PRIMARY_CACHE_PASSWORD={}", "(" + ODD),
        ("token: {}", f"{NOISE}.{NOISE}"),
        ("SECRET_KEY_BASE={}", NOISE),
        ("aws_secret_access_key = {}", f"{NOISE}/{NOISE}"),
        ("x-api-key: {}", NOISE),
        ("redis://:{}@cache", "p@" + SHORT),
        ("https://hooks.slack.com/services/{}", f"T01/B02/{NOISE}"),
        ("deploy --password {} --now", WORDY),
        ("mysql -u root -p{} shop", SHORT),
        ("curl -u me:{} https://shop.test", SHORT),
        ("CREATE USER shop IDENTIFIED BY '{}';", WORDY),
        ("The password for staging is {}.", SHORT),
        ("my API key is {}, use it", NOISE),
        ("**Password:** `{}`", SHORT),
        ("数据库密码是{}，请连接", SHORT),
    ],
)
def test_a_value_is_found_by_its_setting(setting, value):
    assert secrets.mask(setting.format(value)) == setting.format(MASK)


@pytest.mark.parametrize(
    "text",
    [
        "commit 9fceb02d0ae598e95dc970b74767f19372d61af8",
        "id: 123e4567-e89b-12d3-a456-426614174000",
        f"toolu_01{NOISE} msg_{NOISE} cache_key = '{NOISE}' nextPageToken: '{NOISE}'",
        f'password_hash = "{NOISE}"; PUBLIC_KEY={NOISE}',
        "test_that_a_password_is_never_written_to_the_log task-0123456789abcdef0123",
        "npm_config_user_agent_string hf_hub_download_with_retries sk-fading-circle-spinner",
        'if apiKey == "" {',
        'token := os.Getenv("GITHUB_TOKEN")',
        "password = form.password1\nsecret = load_secret(2)\nlogin(password=new_value)",
        'fields = ["old_password", "password1"]; a row is identified by `row_id2`',
        "private_key: Ed25519PrivateKey\ntoken = oauth2_token\nSee token: https://shop.test/v2",
        "password: string\nsecret: SecretStr\npassword: userInput\n",
        "API_KEY=your-api-key-here\nTOKEN=<token>\nSECRET=${SECRET}\nPASSWORD=changeme\nPASS=$PW",
        "GITHUB_TOKEN: ${{ secrets.GITHUB_TOKEN }}\nDB_PASSWORD=\nPORT=5432abc",
        "OPENAI_API_KEY=sk-... or sk-" + "x" * 40,
        "postgres://user:password@localhost http://localhost:3000/@vite/client",
        'max_tokens=4096 tokenizer="cl100k_base" TOKEN_URL=https://shop.test/oauth2',
        "--- PASS: Test/bad_password (0.00s)\nPWD=/home/me/app2",
        'label = {"password": "Enter your password"}; the token is expired',
        'HEADER = "-----BEGIN PRIVATE ' + 'KEY-----"',
    ],
)
def test_hashes_ids_names_code_and_placeholders_are_no_secrets(text):
    assert secrets.mask(text) == text


def test_a_value_that_was_set_in_one_text_is_hidden_where_it_stands_bare_in_another():
    planted = ten_kinds().values()
    known = session(*(each.text for each in planted), "DB_PASSWORD=" + "plums")
    for value, _ in planted:
        assert known.found_in(f"I tried {value}.")
        assert known.mask(f"I tried {value}, {value} and plums.") == (
            f"I tried {MASK}, {MASK} and plums."
        )
    assert known.count == 10


def test_any_random_value_in_a_file_of_secrets_is_one():
    text = f"SALT={NOISE}\nREGION=us-east-1\nHOST=db.internal"
    for call in ('{"file_path": "/app/.env.local"}', '{"command": "cat .env | head"}'):
        assert session(text, call=call).mask(text) == text.replace(NOISE, MASK)
    for call in ('{"file_path": "/app/.env.example"}', '{"command": "grep process.env a.js"}'):
        assert session(text, call=call).mask(text) == text


def test_an_image_is_left_whole():
    image = base64.b64encode(random.Random(1).randbytes(100_000)).decode()
    image = f'{{"data": "{image[:500]}/{ten_kinds()["aws"].value}{image[500:]}"}}'
    assert secrets.mask(image) == image


def test_a_key_that_a_tool_cut_short_is_still_hidden():
    for kind in ("anthropic", "private key"):
        value, text = ten_kinds()[kind]
        assert value[15:30] not in secrets.mask(text[: text.index(value) + 40] + "… (cut)")


def test_whatever_surrounds_a_key_it_is_hidden_and_json_stays_json():
    draw, planted = random.Random(1), list(ten_kinds().values())
    scraps = [*"\"'`\\\n:=@ ", "token", "password=", "://", "curl ", "Bearer ", "\ud800", "İ"]
    for _ in range(1_000):
        value, text = draw.choice(planted[:5])
        before, after = ("".join(draw.choices(scraps, k=6)) for _ in range(2))
        call = Part(Kind.CALL, json.dumps({"command": f"{before} {text} {after}"}), "1", "Bash")
        assert value[-12:] not in secrets.mask(f"{before} {text} {after}")
        masked = Secrets().masked(Message(Role.ASSISTANT, (call,))).parts[0].text
        assert value[-12:] not in json.loads(masked)["command"]
