"""The client of an OpenID provider: discovery, keys, tokens, and who is admitted."""
