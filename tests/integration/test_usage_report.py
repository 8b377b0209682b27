"""Ranges, time zones and formats, on tallies that are written straight into the database."""

import csv
import json
from collections import Counter
from datetime import UTC, date, datetime, timedelta
from io import StringIO
from random import Random
from zoneinfo import ZoneInfo

import pytest
from django.core.management import CommandError, call_command
from django.db import transaction

from tests.support import seed
from tests.support.reading import read

pytestmark = pytest.mark.django_db(transaction=True)
NEW_YEAR = datetime(2026, 1, 1, tzinfo=UTC)


def rows(client, **query):
    return {row["key"]: row for row in client.get("/api/usage", query).json()["rows"]}


def printed(*arguments):
    call_command("usage", *arguments, stdout=(output := StringIO()))
    return output.getvalue()


@pytest.mark.parametrize(
    "zone", ["UTC", "Asia/Kathmandu", "America/Santiago", "Australia/Lord_Howe", "Pacific/Apia"]
)
def test_any_range_in_any_zone_holds_exactly_its_calls(client, zone):
    random = Random(zone)
    # Around a change of the clocks, which in Santiago is at midnight.
    times = [NEW_YEAR + timedelta(days=80 + 30 * random.random()) for _ in range(400)]
    with transaction.atomic():
        for at in times:
            seed.spend(at, workspace=random.choice("ab"))
    days = Counter(at.astimezone(ZoneInfo(zone)).date() for at in times)

    for since, until in [
        (date.min, date.max),
        *(sorted(random.sample(list(days), 2)) for _ in "123"),
    ]:
        asked = {"since": since, "until": until, "tz": zone}
        expected = {str(day): days[day] for day in sorted(days) if since <= day <= until}
        found = {day: row["steps"] for day, row in rows(client, **asked).items()}
        assert list(found.items()) == list(expected.items())
        by_workspace = rows(client, by="workspace", **asked).values()
        assert sum(row["steps"] for row in by_workspace) == sum(expected.values())


def test_the_page_and_its_download_go_by_the_viewers_zone(client):
    seed.spend(NEW_YEAR + timedelta(hours=2))
    client.cookies["ctxweb_zone"] = "America/Los_Angeles"
    page = read(client.get("/usage?range=all"))
    assert "2025-12-31" in page.texts("usage-table")[0]
    assert "2025-12-31" in client.get(page.links["Download CSV"]).text

    client.cookies["ctxweb_zone"] = "../nowhere"
    assert client.get("/usage?range=all").status_code == 200


def test_the_page_shows_thirty_days_unless_asked_and_a_bar_for_each(client):
    for days_ago in (0, 1, 28, 32, 200):
        seed.spend(days_ago=days_ago, cost=1.5, stock_cost=2, priced=1)
    usual, year = read(client.get("/usage")), read(client.get("/usage?range=365&by=model"))
    assert usual.texts("totals")[0].startswith(
        "Cost $4.50 $0.00 of it for summaries Saved, estimated $1.50"
    )
    assert len(usual.named("column")) == 3 and not usual.named("caveats")
    assert "large $7.50 $2.50" in year.texts("usage-table")[0] and "Every 7 days" in year.text
    assert "No calls in this range" in read(client.get("/usage?until=2020-01-01")).text


def test_days_are_listed_from_the_latest_and_paged(client):
    for day in range(0, 80, 2):
        seed.spend(NEW_YEAR + timedelta(days=day))

    def days(number):
        page = read(client.get("/usage", {"range": "all", "tz": "UTC", "page": number}))
        return [th["words"][0] for th in page.tags("th") if th["scope"] == "row"]

    assert days(1) + days(2) == list(rows(client, tz="UTC"))[::-1]
    assert len(days(2)) == 9


def test_names_stay_text_in_a_spreadsheet_and_losses_stay_numbers(client):
    risky = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1", "007", "＝1"]
    plain = ['a,"b";=1', "/home/名前", "two\nlines"]
    for name in risky + plain:
        seed.spend(workspace=name, cost=2, stock_cost=1.5, priced=1)

    download = client.get("/usage.csv?by=workspace").content.decode("utf-8-sig")
    table = list(csv.DictReader(StringIO(download, newline="")))
    assert {row["key"] for row in table} == {*(f"'{name}" for name in risky), *plain}
    assert {row["saved"] for row in table} == {"-0.5"}
    assert list(csv.DictReader(StringIO(printed("--by=workspace", "--csv")))) == table


def test_the_command_prints_what_the_api_returns(client):
    seed.spend(NEW_YEAR, cost=1.25, stock_cost=2, priced=1)
    seed.spend(NEW_YEAR, model="small\x1b[2J", unpriced=1)
    seed.spend(NEW_YEAR + timedelta(days=9), cost=5, priced=1)
    asked = {"by": "Model", "since": "2025-12-30", "until": "2026-01-03"}
    options = [f"--{name}={value}" for name, value in asked.items()]

    assert json.loads(printed(*options, "--json")) == client.get("/api/usage", asked).json()
    lines = [line.split() for line in printed(*options).splitlines()]
    assert lines[1] == ["large", "1", "1k", "0%", "0", "$1.25", "$0.00", "$0.75"]
    assert lines[2] == ["small?[2J", "*", "1", "1k", "0%", "0", "-", "-", "-"]
    assert "Calls without a known price: 1." in " ".join(lines[-1])
    assert printed("--until=2020-01-01") == "No calls were made in this range.\n"


@pytest.mark.parametrize(
    "asked",
    [
        {"by": "colour"},
        {"since": "yesterday"},
        {"until": "2026-02-30"},
        {"tz": "Mars/Olympus"},
        {"tz": "../../etc"},
        {"tz": "Europe"},
        {"since": "2026-02-01", "until": "2026-01-01"},
    ],
)
def test_a_bad_question_is_refused_by_the_name_of_its_field(client, asked):
    field = list(asked)[-1]
    answer = client.get("/api/usage", asked)
    assert (answer.status_code, list(answer.json()["problems"])) == (422, [field])
    assert read(client.get("/usage", asked), 422).texts("problem")
    assert client.get("/usage.csv", asked).status_code == 422
    with pytest.raises(CommandError, match=f"--{field}: "):
        printed(*(f"--{name}={value}" for name, value in asked.items()))
