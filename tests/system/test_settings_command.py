import pytest
import yaml

from tests.support import forked
from tests.support.forked import CTXWEB
from tests.support.servers import Process


@pytest.fixture
def settings_command(tmp_path):
    home = {"CTXWEB_HOME": str(tmp_path / "data"), "HOME": str(tmp_path)}

    def run(*arguments, given=""):
        return forked.run([*CTXWEB, "settings", *map(str, arguments)], home, input=given)

    return run


def test_imports_add_up_and_a_bad_one_changes_nothing(settings_command, tmp_path):
    file = tmp_path / "my settings.yaml"
    file.write_text("rich-indexing: {maxTokens: 4096}\nllm-deepseek: {}\n")
    first = settings_command("import", file)
    assert first.stdout.strip() == "Imported rich-indexing. Skipped llm-deepseek."
    assert settings_command("import", "-", given="sessions: {expireIdleDays: 30}").returncode == 0

    bad = settings_command("import", "-", given="sessions: {}\nrich-indexing: {maxTokens: 0}")
    assert bad.returncode == 1
    assert "rich-indexing.maxTokens: must be at least 1" in bad.stderr

    exported = yaml.safe_load(settings_command("export").stdout)
    assert exported["rich-indexing"]["maxTokens"] == 4096
    assert exported["sessions"] == {"expireIdleDays": 30}


def test_a_missing_file_is_one_line(settings_command, tmp_path):
    [line] = settings_command("import", tmp_path / "absent.yaml").stderr.splitlines()
    assert "absent.yaml: No such file" in line


def test_serve_leaves_later_changes_alone_until_its_file_changes(tmp_path):
    def providers():
        return list(server.get("/api/settings").json()["settings"]["providers"])

    address = {"baseUrl": "http://127.0.0.1:1"}
    server = Process(tmp_path, {"providers": {"filed": address}})
    with server:
        server.configure("providers", added=address)
    with server:
        assert providers() == ["filed", "added"]

    (tmp_path / "settings.yaml").write_text(yaml.safe_dump({"providers": {"new": address}}))
    with server:
        assert providers() == ["new"]
    assert "removed the provider filed, the provider added" in server.log.read_text()
