"""Stand-ins for a BMC: a Redfish service on loopback, and an `ipmitool`."""

import json
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

CHASSIS = "/redfish/v1/Chassis"


def dcmi(watts=220, state="activated"):
    return f"""
    Instantaneous power reading:              {watts:8} Watts
    Minimum during sampling period:                 70 Watts
    Maximum during sampling period:                600 Watts
    Average power reading over sample period:      333 Watts
    IPMI timestamp:                           Thu Jan  1 00:00:00 1970
    Sampling period:                          00000005 Seconds.
    Power reading state is:                   {state}

"""


def link(path):
    return {"@odata.id": path}


def service(**chassis):
    """Documents by path. A chassis has `metrics`, `power`, `computers` and `inside`, or fewer."""
    documents = {CHASSIS: {"Members": [link(f"{CHASSIS}/{name}") for name in chassis]}}
    for name, facts in chassis.items():
        path = f"{CHASSIS}/{name}"
        computers = [link(f"/redfish/v1/Systems/{n}") for n in range(facts.get("computers", 1))]
        documents[path] = {"Links": {"ComputerSystems": computers}}
        if "inside" in facts:
            documents[path]["Links"]["ContainedBy"] = link(f"{CHASSIS}/{facts['inside']}")
        if "metrics" in facts:
            documents[path]["EnvironmentMetrics"] = link(f"{path}/EnvironmentMetrics")
            documents[f"{path}/EnvironmentMetrics"] = facts["metrics"]
        if "power" in facts:
            documents[path]["Power"] = link(f"{path}/Power")
            controls = [{"PowerConsumedWatts": facts["power"]}, {"PowerConsumedWatts": 40}]
            documents[f"{path}/Power"] = {"PowerControl": controls}
    return documents


class Redfish(ThreadingHTTPServer):
    """A document that is a string redirects there. `needs` is a header that requests must have."""

    daemon_threads = True

    def __init__(self, documents, needs=None, certificate=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.documents, self.needs, self.requests = documents, needs, []
        self.drops_connections = False
        self.answering = threading.Event()
        self.answering.set()
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.server_port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *error):
        self.answering.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, address):
        """Clients that hang up are part of the tests."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        server = self.server
        server.requests.append(self.path)
        server.answering.wait()
        document = server.documents.get(self.path)
        status = 404 if document is None else 307 if isinstance(document, str) else 200
        if server.needs and self.headers[server.needs[0]] != server.needs[1]:
            status, document = 401, {"error": str(self.headers)}
        body = document if isinstance(document, bytes) else json.dumps(document).encode()
        self.send_response(status)
        if status == 307:
            self.send_header("Location", document)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
        self.close_connection = server.drops_connections

    def log_message(self, *arguments):
        pass


def make_certificate(certificate, key):
    """Self-signed, for 127.0.0.1."""
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2"
    names = ["-subj", "/CN=bmc", "-addext", "subjectAltName=IP:127.0.0.1"]
    files = ["-out", certificate, "-keyout", key]
    subprocess.run([*request.split(), *names, *files], check=True, capture_output=True)
