import json

import pytest
from reviews import RefusedError

from terrasigma.lidar.reviewing.server import MAX_BODY_BYTES
from terrasigma.lidar.reviewing.verdicts import standing_verdicts

VERDICT = json.dumps({"rank": 1, "verdict": "confirmed"})
JSON = {"Content-Type": "application/json"}


def test_only_its_own_page_gets_an_answer(audit, serve):
    client = serve(audit)
    port, judge = client.address.port, client.root + "findings/judge"
    assert client.address.hostname == "127.0.0.1"
    assert client.root != serve(audit).root
    for status, method, path, headers in [
        (403, "GET", "/", {}),
        (403, "GET", "/sample.js", {}),
        (403, "POST", "/findings/judge", JSON),
        (403, "POST", judge.replace(client.root, client.root[:-2] + "/"), JSON),
        (403, "GET", client.root, {"Host": f"other.example:{port}"}),
        (403, "POST", judge, JSON | {"Host": f"localhost.other.example:{port}"}),
        (403, "POST", judge, JSON | {"Origin": "https://other.example"}),
        (403, "POST", judge, JSON | {"Origin": f"http://127.0.0.1:{port + 1}"}),
        (403, "POST", judge, JSON | {"Origin": "null"}),
        (415, "POST", judge, {"Content-Type": "text/plain"}),
        (413, "POST", judge, JSON | {"Content-Length": str(MAX_BODY_BYTES + 1)}),
        (501, "OPTIONS", judge, {"Origin": "https://other.example"}),
        (404, "GET", judge, {}),
        (404, "GET", client.root + "../audit.sqlite", {}),
    ]:
        response, body = client.request(method, path, VERDICT.encode(), headers)
        assert response.status == status, (method, path, headers)
        assert client.root.strip("/").encode() not in body
        assert not [name for name in response.headers if name.startswith("Access-Control")]
        assert "frame-ancestors 'none'" in response.headers["Content-Security-Policy"]
    assert not standing_verdicts(audit.folder)

    tunnelled = JSON | {"Host": "localhost:8000", "Origin": "http://localhost:8000"}
    assert client.request("POST", judge, VERDICT, tunnelled)[0].status == 200
    assert len(standing_verdicts(audit.folder)) == 1


def test_malformed_calls_store_nothing(audit, serve):
    client = serve(audit)
    for body in (b"", b"{", b"[]", b"\xff", b"[" * 100_000):
        assert client.request("POST", client.root + "findings/judge", body, JSON)[0].status == 400
    wrong = {
        "rank": [0, 4, True, "1", None, [1], 10**30],
        "verdict": ["open", "yes", None, {}],
        "class": ["lava", 6, []],
        "kept": ["", "AQ==", "*", "é", 1, "A" * 67 + "="],
        "pinned": [[9], [[1]], "1", [1] * 6000],
        "at": [-1, 0.5],
        "more": [10**9, "1"],
        "status": ["all", []],
        "kind": ["wire"],
    }
    for name, values in wrong.items():
        for value in values:
            with pytest.raises(RefusedError, match=r"^400"):
                client.call("findings/judge", **json.loads(VERDICT) | {name: value})
    assert not standing_verdicts(audit.folder)
