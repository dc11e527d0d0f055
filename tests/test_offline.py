"""No input makes kcm connect anywhere, or open a file that it was not given."""

import io
import socket
import tarfile

import pytest
from conftest import python

import kcm

ADDRESS = "http://127.0.0.1:9/2024/story"
SECRET = "zeppelinsecret"


@pytest.mark.parametrize("in_child", [False, True])
def test_the_suite_notices_a_connection(connections, in_child):
    with socket.create_server(("127.0.0.1", 0)) as server:
        code = f"import socket\ntry: socket.create_connection({server.getsockname()})\nexcept: pass"
        python("-c", code) if in_child else exec(code, {"__name__": "kcm"})
    assert "127.0.0.1" in connections.read_text()
    connections.write_text("")


@pytest.fixture
def secret(tmp_path):
    (path := tmp_path / "secret2024.txt").write_text(SECRET)
    return path


def test_a_page_that_is_only_an_address_is_that_text(read, monkeypatch):
    monkeypatch.setattr("htmldate.utils.fetch_url", pytest.fail)
    (page,) = read("a.html", ADDRESS)
    assert (page.text, page.date) == (ADDRESS, None)


@pytest.mark.parametrize("format", "html feed mail text lines csv jsonl json warc excel".split())
def test_a_file_that_is_only_an_address_or_a_path_is_not_followed(
    read, secret, format, monkeypatch
):
    monkeypatch.setattr("htmldate.utils.fetch_url", pytest.fail)
    for content in (ADDRESS, str(secret), secret.as_uri()):
        try:
            found = repr(read("a", content, format=format))
        except kcm.KcmError as error:
            found = str(error)
        assert SECRET not in found


def test_references_within_a_file_are_not_followed(read, secret):
    entities = f'<!ENTITY a SYSTEM "{secret.as_uri()}"><!ENTITY b SYSTEM "{ADDRESS}">'
    files = {
        "a.rss": f'<?xml version="1.0"?><!DOCTYPE rss SYSTEM "{ADDRESS}" [{entities}]>'
        '<rss version="2.0"><channel><item><title>ferry &a; &b;</title></item></channel></rss>',
        "a.xhtml": f'<?xml version="1.0"?><!DOCTYPE html SYSTEM "{ADDRESS}" [{entities}]>'
        f'<html><body><p>ferry 2024 &a; &b;</p><iframe src="{secret.as_uri()}"/></body></html>',
        "a.eml": "From: a@a.example\nSubject: ferry\nContent-Type: message/external-body; "
        f'access-type=local-file; name="{secret}"\n\nContent-Type: text/plain\n\n',
    }
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        for kind in (tarfile.SYMTYPE, tarfile.LNKTYPE):
            link = tarfile.TarInfo(f"link{kind.decode()}.txt")
            link.type, link.linkname = kind, str(secret)
            archive.addfile(link)
        (member := tarfile.TarInfo("a.txt")).size = 5
        archive.addfile(member, io.BytesIO(b"ferry"))
    for name, content in (files | {"a.tar": packed.getvalue()}).items():
        found = repr(read(name, content))
        assert "ferry" in found and SECRET not in found
