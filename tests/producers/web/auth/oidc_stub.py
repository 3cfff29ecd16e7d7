"""An OpenID provider that signs whatever a test tells it to."""

import time

import jwt
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.http_stub import HttpStub


def new_key():
    return ec.generate_private_key(ec.SECP256R1())


class StubProvider(HttpStub):
    def __init__(self):
        super().__init__(self._answer)
        self.keys = {"one": new_key()}
        self.metadata = {
            "issuer": self.url,
            "authorization_endpoint": f"{self.url}/authorize",
            "token_endpoint": f"{self.url}/token",
            "userinfo_endpoint": f"{self.url}/userinfo",
            "jwks_uri": f"{self.url}/keys",
        }
        self.answers = {"/.well-known/openid-configuration": (200, self.metadata)}

    def token(self, key=None, header=None, algorithm="ES256", **changes):
        """An access token for ann. A claim that is None is left out."""
        header = {"kid": "one"} | (header or {})
        claims = {"iss": self.url, "aud": "api", "sub": "ann", "exp": int(time.time()) + 600}
        claims = {name: value for name, value in (claims | changes).items() if value is not None}
        key = None if algorithm == "none" else key or self.keys[header["kid"]]
        return jwt.encode(claims, key, algorithm, header)

    def asked_for(self, path):
        return [request for request in self.requests if request.path == path]

    def _answer(self, request):
        if request.path != "/keys":
            return *self.answers[request.path], {}
        public = jwt.algorithms.ECAlgorithm.to_jwk
        keys = [public(key.public_key(), True) | {"kid": kid} for kid, key in self.keys.items()]
        return 200, {"keys": keys}, {}
