import re
import subprocess
import sys

from deployments import monthly

CHECKS = (
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_schema_conformance",
)
# Most requests go to a model that exists, since one that does not is refused at the door.
CONFIG = """
[parameters]
"path.name" = "sunspots"
"query.wait" = 0

[[operations]]
include-name = "DELETE /v1/models/{name}"
parameters = { "path.name" = "spare" }
"""


def test_schemathesis_finds_no_server_error_and_no_reply_outside_the_schema(launch, tmp_path):
    server = launch(api_keys="key", workers=1)
    with server.client() as api:
        for name in ("sunspots", "spare"):
            api.train(name, monthly(2))
    (tmp_path / "schemathesis.toml").write_text(CONFIG)
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json"]
    command += ["--header=Authorization: Bearer key", f"--checks={','.join(CHECKS)}"]
    command += ["--seed=1", "--max-examples=12", "--phases=examples,fuzzing", "--no-color"]
    command += ["--generation-database=none", "--suppress-health-check=all"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout[-6000:] + run.stderr[-2000:]
    assert not server.events("request failed")


def test_the_docs_page_needs_nothing_from_elsewhere(api):
    sources = re.findall(r'(?:src|href)="([^"]*)"', api.get("/docs").text)
    assert len(sources) == 3
    assert all(source.startswith("/") and api.get(source).is_success for source in sources)


def test_the_examples_work_in_the_order_that_a_reader_meets_them(api, name):
    paths = api.call("GET", "/openapi.json")["paths"]
    steps = ("forecast", "observations", "retrain", "backtest")
    for path in ("/v1/models", "/v1/backtests", *(f"/v1/models/{{name}}/{step}" for step in steps)):
        example = paths[path]["post"]["requestBody"]["content"]["application/json"]["example"]
        named = example | {"name": name} if "name" in example else example
        reply = api.call("POST", path.format(name=name), named)
        assert "id" not in reply or api.wait(reply)["status"] == "succeeded"
