"""A stand-in for Confluent's Schema Registry, with as much of its REST API as two clients need.

confluent-kafka's client accepts it too, which keeps it from being shaped to millrace alone. It
does not compare schemas: a test names the subjects that refuse new ones.
"""

import base64
import json
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

import grpc_tools  # type: ignore[import-untyped]
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from grpc_tools import protoc

Json = dict[str, Any]
Answer = tuple[int, Json]


def compile_proto(text: str, imports: dict[str, str]) -> FileDescriptorProto:
    """What Google's compiler makes of a schema."""
    with tempfile.TemporaryDirectory() as directory:
        for name, source in {"schema.proto": text, **imports}.items():
            Path(directory, name).write_text(source)
        well_known = Path(grpc_tools.__file__).with_name("_proto")
        out = Path(directory, "out")
        paths = [f"-I{directory}", f"-I{well_known}"]
        assert protoc.main(["protoc", *paths, f"-o{out}", "schema.proto"]) == 0
        return FileDescriptorSet.FromString(out.read_bytes()).file[0]


def error(code: int, message: str) -> Answer:
    return int(str(code)[:3]), {"error_code": code, "message": message}


class Registry:
    def __init__(self) -> None:
        self.schemas: list[Json] = []
        self.subjects: dict[str, list[int]] = {}
        self.frozen_subjects: set[str] = set()
        self.credentials: str | None = None
        self.failing_status: int | None = None
        self.port = 0
        self.start()
        self.url = f"http://127.0.0.1:{self.port}"

    def start(self) -> None:
        registry = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                request = json.loads(body) if body else None
                status, answer = registry.answer(
                    self.path, request, self.headers["Authorization"]
                )
                text = json.dumps(answer).encode()
                self.send_response(status)
                self.send_header("Content-Length", str(len(text)))
                self.end_headers()
                self.wfile.write(text)

            do_POST = do_GET

            def log_message(self, format: str, *args: Any) -> None:
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        self.port = self.server.server_port
        threading.Thread(
            target=self.server.serve_forever, args=(0.01,), daemon=True
        ).start()

    def stop(self) -> None:
        self.server.shutdown()
        self.server.server_close()

    def answer(
        self, target: str, request: Json | None, authorization: str | None
    ) -> Answer:
        if self.failing_status:
            return self.failing_status, {"proxy": "no upstream"}
        if self.credentials:
            expected = base64.b64encode(self.credentials.encode()).decode()
            if authorization != f"Basic {expected}":
                return error(401, "Unauthorized")
        url = urlsplit(target)
        path = [unquote(part) for part in url.path.split("/")[1:]]
        if request is not None:
            return self.post(path, request)
        status, found = self.get(path)
        is_serialized = parse_qs(url.query).get("format") == ["serialized"]
        if is_serialized and found.get("schemaType") == "PROTOBUF":
            descriptor = compile_proto(found["schema"], self.imports(found))
            found["schema"] = base64.b64encode(descriptor.SerializeToString()).decode()
        return status, found

    def get(self, path: list[str]) -> Answer:
        match path:
            case ["schemas", "ids", number] if 1 <= int(number) <= len(self.schemas):
                return 200, dict(self.schemas[int(number) - 1])
            case ["schemas", "ids", _]:
                return error(40403, "Schema not found")
            case ["subjects", subject, "versions", version] if subject in self.subjects:
                latest = len(self.subjects[subject])
                return 200, self.version(
                    subject, latest if version == "latest" else int(version)
                )
            case ["subjects", *_]:
                return error(40401, "Subject not found")
        return error(404, "HTTP 404 Not Found")

    def post(self, path: list[str], request: Json) -> Answer:
        # Like the real one, it leaves out the type AVRO and an empty list of references.
        fields = ("schema", "schemaType", "references")
        schema = {
            it: request[it]
            for it in fields
            if request.get(it) not in (None, [], "AVRO")
        }
        known_id = self.schemas.index(schema) + 1 if schema in self.schemas else None
        match path:
            case ["subjects", subject, "versions"] if subject in self.frozen_subjects:
                return error(409, "Schema being registered is incompatible")
            case ["subjects", subject, "versions"]:
                if known_id is None:
                    self.schemas.append(schema)
                    known_id = len(self.schemas)
                if known_id not in self.subjects.setdefault(subject, []):
                    self.subjects[subject].append(known_id)
                return 200, {"id": known_id}
            case ["subjects", subject] if known_id and known_id in self.subjects.get(
                subject, []
            ):
                return 200, self.version(
                    subject, self.subjects[subject].index(known_id) + 1
                )
            case ["subjects", subject] if subject in self.subjects:
                return error(40403, "Schema not found")
            case ["compatibility", "subjects", subject, *_] if (
                subject in self.frozen_subjects
            ):
                return 200, {
                    "is_compatible": False,
                    "messages": ["the subject is frozen"],
                }
            case ["compatibility", "subjects", subject, *_] if subject in self.subjects:
                return 200, {"is_compatible": True}
        return error(40401, "Subject not found")

    def version(self, subject: str, version: int) -> Json:
        number = self.subjects[subject][version - 1]
        return {
            "subject": subject,
            "version": version,
            "id": number,
            **self.schemas[number - 1],
        }

    def imports(self, schema: Json) -> dict[str, str]:
        references = schema.get("references", [])
        return {
            it["name"]: self.version(it["subject"], it["version"])["schema"]
            for it in references
        }
