"""The pages on which people answer questions and follow operations."""

from holdover.producers.web.inbox import operations, questions

ROUTERS = [questions.router, operations.router]
