"""`make messages`: collects the strings into the catalogs of translations, and compiles those.

It does the work of Django's makemessages and compilemessages with Babel, so that nobody needs
GNU gettext. The compiled catalogs are committed, so that an install needs neither.
"""

import re
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path

from babel.messages import Catalog, extract, mofile, pofile
from django.utils.translation.template import templatize

ROOT = Path(__file__).parents[1]
FOLDER = ROOT / "ctxweb/locale/zh_Hans/LC_MESSAGES"
SOURCES = {"django": ["ctxweb/**/*.py", "templates/**/*.html"], "djangojs": ["static/*.js"]}
ENGLISH_ONLY = ("check", "commands", "demo", "recall")
# What `notices.failure` and `Unreadable` are given ends up inside a phrase.
KEYWORDS = extract.DEFAULT_KEYWORDS | dict.fromkeys(
    ["gettext_lazy", "phrase", "failure", "Unreadable"]
)


def marked_in(path: Path) -> Iterator[tuple[str | tuple[str, ...], str | None]]:
    """Each string that is marked for translation, with its context."""
    text = path.read_text("utf-8")
    if path.suffix == ".html":
        text = re.sub(r"(?m)^[ \t]+", "", templatize(text))
    method = "javascript" if path.suffix == ".js" else "python"
    for _, message, _, context in extract.extract(method, BytesIO(text.encode()), KEYWORDS):
        yield message, context


def stored(domain: str) -> Catalog:
    return pofile.read_po(BytesIO((FOLDER / f"{domain}.po").read_bytes()))


def up_to_date(domain: str) -> Catalog:
    """The stored catalog with the strings that the source has now, and no others."""
    catalog = stored(domain)
    paths = sorted(path for pattern in SOURCES[domain] for path in ROOT.glob(pattern))
    found = Catalog(creation_date=catalog.creation_date)
    paths = [path for path in paths if path.parent.name not in ENGLISH_ONLY]
    for message, context in (each for path in paths for each in marked_in(path)):
        found.add(message, context=context)
    catalog.update(found, no_fuzzy_matching=True)
    return catalog


def untranslated(catalog: Catalog) -> list[str]:
    def is_empty(string: object) -> bool:
        return not string or (isinstance(string, tuple | list) and not all(string))

    return [str(message.id) for message in catalog if message.id and is_empty(message.string)]


def compiled(catalog: Catalog) -> bytes:
    written = BytesIO()
    mofile.write_mo(written, catalog)
    return written.getvalue()


def main() -> None:
    for domain in SOURCES:
        with (FOLDER / f"{domain}.po").open("r+b") as file:
            catalog = up_to_date(domain)
            pofile.write_po(file, catalog, width=0, sort_output=True, ignore_obsolete=True)
            file.truncate()
        (FOLDER / f"{domain}.mo").write_bytes(compiled(stored(domain)))
        for message in untranslated(catalog):
            print(f"{domain}.po lacks a translation of: {message}")


if __name__ == "__main__":
    main()
