"""A server on loopback that speaks HTTP and enough of S3, and fails on demand."""

import hashlib
import re
import ssl
import threading
from dataclasses import dataclass
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote
from xml.sax.saxutils import escape

from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

PAGE = 7


@dataclass
class Request:
    method: str
    path: str
    query: str
    headers: object
    port: int


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def answer(self, code, body=b"", headers=(), cut=False):
        self.send_response(code)
        for key, value in {"Content-Length": len(body), **dict(headers)}.items():
            if value is not None:
                self.send_header(key, value)
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if cut else body)
        self.close_connection |= cut

    def is_signed(self):
        """By botocore's own computation."""
        key, secret, token = self.server.keys
        found = re.fullmatch(
            r"AWS4-HMAC-SHA256 Credential=(\w+)/\d+/([\w-]+)/s3/aws4_request, ?"
            r"SignedHeaders=([^,]+), ?Signature=(\w+)",
            self.headers.get("Authorization", ""),
        )
        if not found or found[1] != key or found[2] != self.server.region:
            return False
        names = found[3].split(";")
        if any(n.lower().startswith("x-amz-") and n.lower() not in names for n in self.headers):
            return False
        headers = {name: self.headers[name] for name in names}
        request = AWSRequest(self.command, self.server.url + self.path, headers)
        request.context["timestamp"] = self.headers["x-amz-date"]
        signer = S3SigV4Auth(Credentials(key, secret), "s3", found[2])
        text = signer.string_to_sign(request, signer.canonical_request(request))
        return (
            signer.signature(text, request) == found[4]
            and "x-amz-content-sha256" in names
            and self.headers.get("x-amz-security-token") == token
        )

    def list_keys(self, bucket, query):
        asked = {key: values[0] for key, values in parse_qs(query).items()}
        prefix, entries = asked.get("prefix", ""), {}
        for path in self.server.paths(f"{bucket}/{prefix}"):
            key = path[len(bucket) + 1 :]
            child, slash, _ = key[len(prefix) :].partition("/")
            if slash and "delimiter" in asked:
                name = f"{prefix}{child}/"
                entries[name] = f"<CommonPrefixes><Prefix>{escape(name)}</Prefix></CommonPrefixes>"
            elif (data := self.server.files.get(path)) is not None:
                entries[key] = (
                    f"<Contents><Key>{escape(key)}</Key><Size>{len(data)}</Size>"
                    f"<ETag>{hashlib.md5(data).hexdigest()}</ETag></Contents>"
                )
        keys = sorted(key for key in entries if key > asked.get("continuation-token", ""))
        more = len(keys) > PAGE
        token = more and f"<NextContinuationToken>{escape(keys[PAGE - 1])}</NextContinuationToken>"
        page = "".join(entries[key] for key in keys[:PAGE])
        body = (
            f"<ListBucketResult><Prefix>{escape(prefix)}</Prefix>{token or ''}"
            f"<IsTruncated>{str(more).lower()}</IsTruncated>{page}</ListBucketResult>"
        )
        self.answer(200, body.encode())

    def send_file(self, path, fault):
        data = self.server.files.get(path)
        if data is None:
            return self.answer(404)
        headers = {
            "ETag": f'"{hashlib.md5(data).hexdigest()}"',
            "Last-Modified": formatdate(self.server.times.get(path, 1e9), usegmt=True),
            "x-amz-meta-voxmill": self.server.markers.get(path),
        }
        code, asked = 200, re.fullmatch(r"bytes=(\d*)-(\d+)", self.headers.get("Range", ""))
        if asked and fault not in ("whole", "unsized", "unsized and cut"):
            first = int(asked[1]) if asked[1] else max(0, len(data) - int(asked[2]))
            end = min(len(data), int(asked[2]) + 1) if asked[1] else len(data)
            if first >= end:
                return self.answer(416)
            if fault == "shifted":
                first, end = 0, end - first
            headers["Content-Range"] = f"bytes {first}-{end - 1}/{len(data)}"
            code, data = 206, data[first:end]
        if fault in ("short", "emptied"):
            data = data[: len(data) // 2 if fault == "short" else 0]
        if fault in ("unsized", "unsized and cut"):
            headers["Content-Length"], self.close_connection = None, True
        self.answer(code, data, headers, cut=fault in ("cut", "stall midway", "unsized and cut"))
        if fault == "stall midway":
            self.server.stopping.wait()

    def serve(self):
        server, (path, _, query) = self.server, self.path.partition("?")
        path, length = unquote(path), int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        if len(body) < length:
            self.close_connection = True
            return None
        request = Request(self.command, path, query, self.headers, self.client_address[1])
        server.log.append(request)
        fault = server.fault(request)
        if fault == "stall":
            server.stopping.wait()
        if fault in ("stall", "hang up"):
            self.close_connection = True
            return None
        if isinstance(fault, int):
            # As S3 does, it echoes what it was sent.
            return self.answer(fault, f"{self.path}\n{self.headers}".encode())
        if isinstance(fault, tuple):
            return self.answer(fault[0], headers={"Location": fault[1]})
        if server.keys and not self.is_signed():
            if f"/{server.region}/" not in self.headers.get("Authorization", f"/{server.region}/"):
                return self.answer(400, headers={"x-amz-bucket-region": server.region})
            return self.answer(403, b"<Error><Code>SignatureDoesNotMatch</Code></Error>")
        if self.command == "PUT":
            server.files[path], server.markers[path] = body, self.headers["x-amz-meta-voxmill"]
            return self.answer(200)
        if self.command == "DELETE":
            server.files.pop(path, None)
            return self.answer(204)
        if "list-type=2" in query:
            return self.list_keys(path.rstrip("/"), query)
        return self.send_file(path, fault)

    do_GET = do_PUT = do_DELETE = serve


class Server(ThreadingHTTPServer):
    """Serves `files`. `fault(request)` gives None, a status, (status, location) or a word."""

    request_queue_size = 256

    def __init__(self, certificate=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.files, self.markers, self.times, self.log = {}, {}, {}, []
        self.fault = lambda request: None
        self.keys, self.region = None, "us-east-1"
        self.stopping = threading.Event()
        self.url = f"http{'s' if certificate else ''}://127.0.0.1:{self.server_port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(
                self.socket, server_side=True, do_handshake_on_connect=False
            )
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, request, address):
        """Clients hang up on requests that they no longer need."""

    def __exit__(self, *exception):
        self.stopping.set()
        self.shutdown()
        self.server_close()

    def add(self, path, folder=""):
        """Serves a file or a folder, and returns its URL."""
        for file in (path, *path.rglob("*")):
            if file.is_file():
                self.files[f"{folder}/{file.relative_to(path.parent)}"] = file.read_bytes()
        return f"{self.url}{folder}/{path.name}"

    def paths(self, prefix):
        return sorted(path for path in list(self.files) if path.startswith(prefix))

    def save(self, prefix, folder):
        for path in self.paths(prefix + "/"):
            file = folder / path[len(prefix) + 1 :]
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(self.files[path])
        return folder
