"""Which language an answer is in. tests/system/browser/test_look.py reads the Chinese pages."""

import html
import json
import re

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection
from django.utils.html import strip_tags

from ctxweb.core.phrases import phrase
from ctxweb.store import notices
from ctxweb.store import settings as stored
from ctxweb.store.models import Notice
from ctxweb.store.phrases import MARK
from tests.support import seed
from tests.support.agent import HTTP
from tests.support.climbing import compacted
from tests.support.commands import free_port
from tests.support.provider import completion

CHINESE = {"accept-language": "zh-CN,zh;q=0.9,en;q=0.8"}

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize(
    ("asked", "language"),
    [
        ("zh-CN,zh;q=0.9", "zh-hans"),
        ("zh-TW", "zh-hans"),
        ("de,zh;q=0.5,en;q=0.8", "en"),
        ("", "en"),
    ],
)
def test_a_page_is_in_the_language_of_the_browser(client, asked, language):
    assert f'<html lang="{language}">' in client.get("/", headers={"accept-language": asked}).text


def test_the_api_stays_english(client):
    body = {"revision": 0, "settings": {"rich-indexing": {"maxTokens": 0}}}
    refused = client.put("/api/settings", body, "application/json", headers=CHINESE)
    assert refused.json()["detail"].endswith("must be at least 1")
    assert "nothing at this address" in client.get("/api/none", headers=CHINESE).text


def test_a_notice_is_stored_as_code_and_values_and_an_old_one_still_shows(client):
    for _ in range(2):
        notices.add(phrase("Restored {path}.", path="<{a}>"))
        notices.save()
    Notice.objects.create(text="A sentence of an older release, with {braces} and 100%.")

    with connection.cursor() as cursor:
        cursor.execute("SELECT text, count FROM store_notice ORDER BY id")
        stored, count = cursor.fetchone()
    assert (json.loads(stored.removeprefix(MARK)), count) == (
        ["Restored {path}.", {"path": "<{a}>"}],
        2,
    )
    assert Notice.objects.earliest("pk").text == "Restored <{a}>."
    page = client.get("/", headers=CHINESE).text
    assert "已恢复 &lt;{a}&gt;。" in page
    assert "A sentence of an older release, with {braces} and 100%." in page


@pytest.mark.parametrize("said", [MARK, f'{MARK}["{{a.b}}", {{}}]', "{}"])
def test_a_providers_words_are_never_taken_for_a_code(said):
    attempts = seed.checkpoint(seed.session()).attempts
    attempts.create(error=said)
    assert attempts.get().error == said


def test_an_import_names_its_problem_in_chinese(client, tmp_path):
    file = tmp_path / "settings.yaml"
    file.write_text("rich-indexing:\n  tiers:\n  - {ratio: 0.2, retainRatio: 0.3, law: gentle}")
    with file.open("rb") as upload:
        page = client.post("/settings/import", {"file": upload}, headers=CHINESE).text
    assert "第 1 档 › retainRatio</code> 必须小于本档的比例（0.2）（第 3 行）" in page


@pytest.mark.parametrize(
    "text", ["a: 'b", "a: [b", "\ta: b", "a: b: c", "a: *b", "a:\n  - b\n c: d", "a: b\n- c"]
)
def test_yamls_reasons_are_chinese(client, text):
    upload = SimpleUploadedFile("settings.yaml", text.encode())
    page = client.post("/settings/import", {"file": upload}, headers=CHINESE).text
    assert set(re.findall("[A-Za-z]+", strip_tags(page))) <= {"YAML"}


def test_choices_fields_and_the_systems_errors_are_chinese(client):
    def said(path, form):
        return html.unescape(client.post(path, form, headers=CHINESE).text)

    stored.replace_parts({"providers": {"shut": {"baseUrl": f"http://127.0.0.1:{free_port()}"}}})
    route = {"models.0.provider": "shut", "models.0.model": "m"}
    assert "连接被拒绝" in said("/settings/routes/0/test", route)
    route["models.0.reasoningEffort"] = "more"
    assert "'xhigh' 或 'max'" in said("/settings/routes/0/test", route)
    assert "<strong>窗口</strong>" in said("/replay", {"source": "stored", "window": "5"})


@pytest.mark.django_db(transaction=True)
def test_why_a_compaction_failed_is_chinese_on_the_page_and_english_in_the_api(server, provider):
    provider.on_summary = lambda call: completion(call, "")
    engine = compacted(server)
    page = HTTP.get(f"{server.url}/sessions/s1", headers=CHINESE).text
    assert "test/test-model：它的回答为空" in page
    assert "its answer was empty" in str(engine["fallbackLog"])


def test_an_import_asks_in_chinese(client, tmp_path):
    seed.configure(models=[{"provider": "example", "model": "large"}])
    file = tmp_path / "settings.yaml"
    file.write_text("rich-indexing: {}\nproviders: {}")
    with file.open("rb") as upload:
        page = client.post("/settings/import", {"file": upload}, headers=CHINESE).text
    assert "这个文件会移除路由 example/large、服务商 example。" in page
