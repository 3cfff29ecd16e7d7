"""`http` in langgraph.json: CORS, the project's own app, and where the API is."""

import contextlib

import pytest
from fastapi import FastAPI, Request, WebSocket
from fastapi.middleware.cors import CORSMiddleware
from fastapi.staticfiles import StaticFiles
from langgraph_sdk import get_client, get_sync_client
from starlette.websockets import WebSocketDisconnect

from holdover.ledger.auth import identities

PAGE = {"origin": "http://chat.test"}
ASKING = PAGE | {
    "access-control-request-method": "POST",
    "access-control-request-headers": "x-api-key",
}
ALLOWED = "access-control-allow-origin"


def shop():
    @contextlib.asynccontextmanager
    async def lifespan(app):
        app.state.log.append("start")
        yield {"first_thread": (await get_client().threads.create())["thread_id"]}
        app.state.log.append("stop")

    app = FastAPI(lifespan=lifespan, openapi_url=None)
    app.state.log = []

    @app.middleware("http")
    async def note(request, call_next):
        app.state.log.append((request.url.path, "user" in request.scope))
        return await call_next(request)

    @app.get("/api/shop")
    async def first_thread(request: Request):
        with contextlib.suppress(Exception):
            return await get_client().threads.get(request.state.first_thread)

    @app.post("/threads/new")
    def new_thread():
        client = get_sync_client()
        assert client.http.client.base_url.host == "api"  # Or it would call some port.
        return client.threads.create()

    @app.websocket("/live")
    async def live(socket: WebSocket):
        await socket.accept()
        await socket.send_text("hello")
        await socket.close()

    return app


def test_a_page_on_another_origin_reaches_the_api_and_never_the_inbox(serve):
    client = serve()
    assert client.options("/threads", headers=ASKING).headers[ALLOWED] == "*"
    for answer in (client.post("/threads", headers=PAGE | key) for key in ({}, client.key())):
        assert "content-location, location" in answer.headers["access-control-expose-headers"]
        assert "access-control-allow-credentials" not in answer.headers
    client = serve(cors={"allow_origins": [PAGE["origin"]], "allow_credentials": True})
    assert client.options("/threads", headers=ASKING).headers[ALLOWED] == PAGE["origin"]
    assert ALLOWED not in client.get("/ok", headers={"origin": "http://other.test"}).headers
    for path in ("/", "/login", "/api/operations", "/api/questions"):
        assert ALLOWED not in client.get(path, headers=PAGE | client.key()).headers
        assert ALLOWED not in client.options(path, headers=ASKING).headers


def test_an_app_with_its_own_cors_is_not_opened_further(serve):
    app = FastAPI()
    app.add_middleware(CORSMiddleware, allow_origins=["http://shop.test"])
    assert ALLOWED not in serve(app).get("/ok", headers=PAGE).headers


def test_the_apps_routes_are_open_and_its_middleware_sees_the_api_but_not_the_inbox(serve):
    client = serve(app := shop())
    assert "open to anyone: /api/shop, /threads/new, /live" in client.notices
    assert client.get("/api/shop").json()["status"] == "idle"
    assert client.post("/threads/new").json()["status"] == "idle"
    assert client.post("/threads").status_code == 401
    assert client.get("/api/operations").status_code == 401
    with client.websocket_connect("/live") as socket:
        assert socket.receive_text() == "hello"
    client.__exit__()
    paths = [("/api/shop", False), ("/threads/new", False), ("/threads", False)]
    assert app.state.log == ["start", *paths, "stop"]


@pytest.mark.parametrize("order", ["middleware_first", "auth_first"])
def test_closed_routes_need_a_key_and_call_the_api_with_its_rights(serve, order):
    client = serve(app := shop(), enable_custom_route_auth=True, middleware_order=order)
    assert "open" not in client.notices
    assert client.get("/api/shop").status_code == 401
    with pytest.raises(WebSocketDisconnect), client.websocket_connect("/live"):
        pass
    assert client.get("/api/shop", headers=client.key()).json()["status"] == "idle"
    assert client.get("/api/shop", headers=client.key("ann")).json() is None
    assert client.get("/ok").is_success
    known = [user for path, user in app.state.log[1:] if path == "/api/shop"]
    assert known == ([True, True] if order == "auth_first" else [False] * 3)


def test_an_app_that_takes_every_path_moves_the_inbox_and_hides_nothing(serve, tmp_path):
    (tmp_path / "site/static").mkdir(parents=True)
    for name in ("index.html", "static/shop.css", "static/holdover.js", "ok"):
        (tmp_path / "site" / name).write_text("the shop's")
    app = FastAPI(openapi_url=None)
    app.get("/login")(lambda: "the shop's")
    app.get("/health")(lambda: "the shop's")

    @app.get("/cookies")
    def cookies(request: Request):
        return request.cookies

    app.mount("/", StaticFiles(directory=tmp_path / "site", html=True))
    client = serve(app)
    assert "/inbox" in client.notices
    assert "Move the project's routes: /login" in client.notices
    for path in ("/", "/static/shop.css", "/health"):
        assert "the shop's" in client.get(path).text
    for path in ("/login", "/static/holdover.js", "/ok", "/info", "/ready"):
        assert "the shop's" not in client.get(path).raise_for_status().text
    assert client.post("/threads", headers=client.key()).is_success
    assert client.get("/inbox").headers["location"] == "/login?next=%2Finbox"
    link = client.database.write(identities.create_link, identities.Principal("user", "ann", "ann"))
    page = client.get(f"/login/link?token={link}", follow_redirects=True)
    assert (page.url.path, 'href="/"' in page.text) == ("/inbox", False)
    client.cookies.set("cart", "3")
    assert client.get("/cookies").json() == {"cart": "3"}


def test_a_prefix_moves_the_api_and_the_app_and_disabled_parts_are_gone(serve):
    client = serve(shop(), mount_prefix="/api", disable_runs=True, disable_meta=True)
    key = client.key()
    thread_id = client.post("/api/threads", headers=key).json()["thread_id"]
    assert client.get(f"/api/threads/{thread_id}", headers=key).is_success
    for path in ("/ok", "/api/ok", "/api/api/shop"):
        assert client.get(path).is_success
    for path in ("/api/info", f"/api/threads/{thread_id}/runs"):
        assert client.get(path, headers=key).status_code == 404
    assert client.post("/ok", content="a stranger's").status_code == 404
    assert not client.post("/threads", headers=key).is_success
    bearer = {"authorization": f"Bearer {key['x-api-key']}"}
    assert client.get("/api/operations", headers=bearer).is_success
