"""`[oidc]`: the provider that says who people are, and which of them may enter."""

import re
from typing import Self

from pydantic import Field, model_validator

from holdover.config.addresses import ProtectedAddress
from holdover.config.tables import Table, Text, invalid

_MANY_TENANTS = re.compile(
    r"https://login\.(microsoftonline\.\w+|windows\.net)/(common|organizations|consumers)(/|$)",
    re.IGNORECASE,
)


class OidcConfig(Table):
    issuer: ProtectedAddress
    client_id: Text
    client_secret: Text | None = Field(None, repr=False)
    scopes: list[Text] = ["openid", "email", "profile"]
    audience: Text | None = None
    accept_id_tokens: bool = False
    user_claim: Text = "sub"
    groups_claim: Text = "groups"
    users: list[Text] = []
    user_groups: list[Text] = []
    operators: list[Text] = []
    operator_groups: list[Text] = []

    @model_validator(mode="after")
    def _names_one_tenant(self) -> Self:
        # Anyone can make a tenant, and give its users any name, group or role.
        if _MANY_TENANTS.match(self.issuer):
            raise invalid(
                "this issuer stands for many Entra ID tenants. Name yours: "
                "https://login.microsoftonline.com/TENANT_ID/v2.0"
            )
        return self

    @model_validator(mode="after")
    def _says_who_may_enter(self) -> Self:
        # At a public provider, everyone who can log in is everyone in the world.
        if not (self.users or self.user_groups or self.operators or self.operator_groups):
            raise invalid(
                "say who may enter, with users, user_groups, operators or operator_groups. "
                'For everyone whom the provider knows, write users = ["*"]'
            )
        if self.user_claim != "email" and any(user.startswith("*@") for user in self.users):
            raise invalid('"*@DOMAIN" needs user_claim = "email", as only that claim is verified')
        if any(operator.startswith("*") for operator in self.operators):
            raise invalid("name each of the operators, or use operator_groups")
        return self
