"""The client ID metadata document, in place of a registration."""

import httpx2
import pytest

from tests.credentials.test_oauth import connect, pay
from tests.support.project import completed

PUBLIC_URL = "https://jobs.example"
DOCUMENT = f"{PUBLIC_URL}/oauth-client.json"
SUPPORT = {
    "client_id_metadata_document_supported": True,
    "authorization_response_iss_parameter_supported": True,
}


def test_new_users_get_the_document_and_registered_ones_go_on(project, person, authority):
    project.settings["public_url"] = PUBLIC_URL
    authority.also_advertises = SUPPORT
    project.server["oauth"] = {"metadata_document": False}
    connect(project, person("ann"))
    assert len(authority.clients) == 2

    project.server["oauth"] = {}
    bob = person("bob")
    authority.clients[DOCUMENT] = None
    project.submit(id="first-bob", user="bob")
    asked = httpx2.URL(bob.begin(question := project.question("first-bob"))).params
    bob.consent(question)
    bob.browser.cookies.clear()
    published = bob.browser.get(DOCUMENT).json()
    assert asked["client_id"] == published["client_id"] == DOCUMENT
    assert [asked["redirect_uri"]] == published["redirect_uris"]

    authority.expire()
    for user in ("ann", "bob"):
        assert completed(pay(project, user, user)) == f"pay by {user}"
    assert authority.grants["refresh_token"] == 2
    assert len(authority.clients) == 3


@pytest.mark.parametrize("lacking", SUPPORT)
def test_a_server_that_cannot_take_it_safely_gets_a_registration(
    project, person, authority, lacking
):
    project.settings["public_url"] = PUBLIC_URL
    authority.also_advertises = SUPPORT | {lacking: False}
    connect(project, person("ann"))
    assert len(authority.clients) == 2


def test_there_is_none_without_https(person):
    assert person("ann").browser.get("/oauth-client.json").status_code == 404
