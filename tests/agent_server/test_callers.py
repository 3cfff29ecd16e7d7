def test_only_the_health_routes_are_open(either_server):
    with either_server.api() as stranger:
        assert stranger.get("/ok?check_db=1").json() == {"ok": True}
        assert stranger.get("/info").status_code == 200
        assert stranger.post("/threads", json={}).status_code == 401
    assert either_server.http().get("/threads/no/such/route").status_code == 404
