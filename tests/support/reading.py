"""A page as its reader takes it in: words and links."""

from html.parser import HTMLParser

VOID = {"meta", "link", "input", "br", "hr", "img"}


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.elements, self.open, self.words = [], [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        element = {**dict(attributes), "tag": tag, "words": []}
        self.elements.append(element)
        if tag not in VOID:
            self.open.append(element)

    def handle_endtag(self, tag):
        if tag not in VOID:
            assert self.open.pop()["tag"] == tag

    def handle_data(self, data):
        for words in (self.words, *(element["words"] for element in self.open)):
            words += data.split()

    @property
    def text(self):
        return " ".join(self.words)

    @property
    def links(self):
        anchors = self.tags("a")
        return {a.get("aria-label") or " ".join(a["words"]): a["href"] for a in anchors}

    def tags(self, name):
        return [element for element in self.elements if element["tag"] == name]

    def named(self, name):
        """The elements with this class or id."""
        return [e for e in self.elements if name in (*e.get("class", "").split(), e.get("id"))]

    def texts(self, name):
        return [" ".join(element["words"]) for element in self.named(name)]


def read(response, status=200):
    assert response.status_code == status
    return Page(response.text)
