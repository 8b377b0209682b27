"""Attachments as agents send them, in base64."""

import base64
import io
import secrets
import struct

from pypdf import PdfWriter


def pdf(pages):
    writer, saved = PdfWriter(), io.BytesIO()
    for _ in range(pages):
        writer.add_blank_page(595, 842)
    writer.write(saved)
    return base64.b64encode(saved.getvalue()).decode()


def screenshot(size):
    """A small picture by its pixels, in about `size` bytes."""
    header = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", 280, 280)
    return base64.b64encode(header + secrets.token_bytes(size * 3 // 4)).decode()


def block(kind, data):
    return {"type": kind, "source": {"type": "base64", "data": data}}
