"""A user's token is "token-NAME". Everybody reaches what they made, and their own namespace."""

from langgraph_sdk import Auth

auth = Auth()


@auth.authenticate
async def authenticate(authorization):
    name = (authorization or "").removeprefix("Bearer token-")
    if not name.isalpha():
        raise Auth.exceptions.HTTPException(401, "Unknown token")
    return {"identity": name, "permissions": ["chat"], "badge": f"badge-of-{name}"}


@auth.on
async def own(ctx, value):
    owner = {"owner": ctx.user.identity}
    value.setdefault("metadata", {}).update(owner)
    return owner


@auth.on.store
async def own_namespace(ctx, value):
    return tuple(value["namespace"] or ())[:1] == (ctx.user.identity,)


@auth.on.threads.create
async def own_unless_forbidden(ctx, value):
    return False if value["metadata"].get("forbidden") else await own(ctx, value)
