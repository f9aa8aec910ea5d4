"""Whether a client that is generated from OpenAPI can train, forecast and download an export.

    python benchmarks/generated_client.py PYTHON

PYTHON is an interpreter that has openapi-python-client, which also runs the client that it makes.
"""

import argparse
import tempfile
from pathlib import Path
from subprocess import run

from support.deployments import Quorumcast, plant

from harness import run_peer

USE = """
import io, json, sys
url, folder, data = json.load(sys.stdin)
sys.path.insert(0, folder)
from generated import Client, models, types
from generated.api.control import export
from generated.api.forecasts import forecast, get_latest_forecast
from generated.api.jobs import get_job
from generated.api.models import download_model
from generated.api.observations import list_changes
from generated.api.training import train

client = Client(url, raise_on_unexpected_status=True)
request = {"name": "m", "data": data, "horizon": 4, "controls": ["u"], "preset": "fast"}
text = "\\n".join(["y,u", *(f"{y},{u}" for y, u in zip(data["y"], data["u"]))])
file = types.File(io.BytesIO(text.encode()), "plant.csv", "text/csv")
form = models.TrainRequestForm(file=file, name="m", horizon=4, target="y", controls=["u"])
versions = []
for body in (form, models.TrainRequest.from_dict(request)):
    job = train.sync(client=client, body=body)
    assert isinstance(job, models.Job), job
    versions.append(get_job.sync(job.id, client=client, wait=100).version)
asked = models.ForecastRequest.from_dict({"future": {"u": [0.5] * 4}, "publish": True})
said = forecast.sync("m", client=client, body=asked).forecast["yhat"]
assert get_latest_forecast.sync("m", client=client).forecast["yhat"] == said
assert list_changes.sync("m", client=client).items == []
files = [route.sync("m", client=client).payload.read() for route in (export, download_model)]
print(json.dumps({"versions": versions, "forecast": said, "bytes": list(map(len, files))}))
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("python")
    python = parser.parse_args().python
    with tempfile.TemporaryDirectory() as folder, Quorumcast("serve", folder) as server:
        Path(folder, "config.json").write_text('{"post_hooks": []}')
        command = [python, "-m", "openapi_python_client", "generate", "--fail-on-warning"]
        command += [f"--url={server.url}/openapi.json", "--meta=none", "--config=config.json"]
        run([*command, "--output-path=generated"], cwd=folder, check=True)
        print(run_peer(python, USE, [server.url, folder, plant()]))


if __name__ == "__main__":
    main()
