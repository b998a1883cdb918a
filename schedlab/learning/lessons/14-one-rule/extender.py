"""This extender keeps pods off nodes in maintenance. To run it yourself: python extender.py PORT"""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        nodes = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["Nodes"]["items"]
        if self.path != "/filter":
            self.send_error(404)
            return
        feasible = [node for node in nodes if "maintenance" not in node["metadata"]["labels"]]
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"Nodes": {"items": feasible}}).encode())

    def log_message(self, format: str, *args: object) -> None:
        pass


if __name__ == "__main__":
    HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
