import json

import urllib3

import monolith

CLICKS = "label: click\nfeatures: {user: {}, item: {}}\nmodel: fm\ntrain: {xla: false}\n"
LISTS = "recommend: {user: user, item: item, dim: 8}\n"


def live(folder, job, *changes, **keys):
    (folder / "shop.yaml").write_text(job)
    keys = {"directory": folder / "run", "port": 0, "http_port": 0} | keys
    return monolith.live(folder / "shop.yaml", *changes, **keys)


def post(url, body, verb="events", **headers):
    """The status, and the answer's JSON."""
    data = body if isinstance(body, bytes) else json.dumps(body)
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    route = f"{url}/v1/models/shop:{verb}"
    answer = urllib3.request("POST", route, body=data, headers=headers, timeout=60)
    return answer.status, answer.json()


def page_of(url, **fields):
    return urllib3.request("GET", url, fields=fields).data.decode()


def clicks(user, count=1, item="tea"):
    return [{"user": user, "item": item, "click": 1}] * count


def score(client, user, item="tea"):
    """It is not logged."""
    body = {"inputs": {"user": user, "item": item}, "log_top_k": 0}
    return client._post(f"{client._url}:predict", body)["outputs"][0]
