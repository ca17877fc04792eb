"""An OpenID Connect issuer on loopback. PyJWT makes its keys and tokens."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import jwt
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

CURVES = {"ES256": ec.SECP256R1, "ES384": ec.SECP384R1, "ES512": ec.SECP521R1}


def new_key(algorithm: str, bits: int = 2048) -> Any:
    if algorithm in CURVES:
        return ec.generate_private_key(CURVES[algorithm]())
    if algorithm == "EdDSA":
        return ed25519.Ed25519PrivateKey.generate()
    return rsa.generate_private_key(65537, bits)


class Issuer(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/realm"
        self.flags = ["--oidc-issuer", self.url, "--oidc-audience", "frazil"]
        self.keys: dict[str, tuple[str, Any]] = {}
        self.published: list[Any] = [{"kty": "oct", "k": "c2VjcmV0"}, {"kty": "RSA"}, None]
        self.asked: list[str] = []
        self.is_down = False
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def add_key(self, key_id: str, algorithm: str, bits: int = 2048, **members: str) -> None:
        key = new_key(algorithm, bits)
        self.keys[key_id] = algorithm, key
        public = jwt.get_algorithm_by_name(algorithm).to_jwk(key.public_key(), as_dict=True)
        self.published.append(public | {"kid": key_id} | members)

    def claims(self, **changes: Any) -> dict[str, Any]:
        """Good ones, but for the changes; None leaves a claim out."""
        good = {"iss": self.url, "aud": "frazil", "sub": "ada", "exp": int(time.time()) + 600}
        return {name: value for name, value in (good | changes).items() if value is not None}

    def token(self, key_id: str, **changes: Any) -> str:
        algorithm, key = self.keys[key_id]
        return jwt.encode(self.claims(**changes), key, algorithm, {"kid": key_id})


class _Handler(BaseHTTPRequestHandler):
    server: Issuer

    def do_GET(self) -> None:
        issuer = self.server
        issuer.asked.append(self.path)
        answers = {
            "/realm/.well-known/openid-configuration": {
                "issuer": issuer.url,
                "jwks_uri": f"{issuer.url}/keys",
            },
            "/realm/keys": {"keys": issuer.published},
        }
        body = json.dumps(answers.get(self.path)).encode()
        self.send_response(503 if issuer.is_down else 200 if self.path in answers else 404)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: Any) -> None:
        pass
