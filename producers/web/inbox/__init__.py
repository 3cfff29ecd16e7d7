"""The pages on which people answer questions and follow operations."""

from holdover.producers.web.inbox import operation_list, operations, overview, questions, workers

ROUTERS = [
    questions.router,
    operation_list.router,
    operations.router,
    overview.router,
    workers.router,
]
