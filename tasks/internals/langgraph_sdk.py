"""The private names of LangGraph's SDK. `ServerRuntime` is a union of classes that it hides."""

from holdover.library_check import private_names_of

__all__ = ["ExecutionRuntime", "ReadRuntime"]

with private_names_of("langgraph-sdk"):
    from langgraph_sdk.runtime import _ExecutionRuntime as ExecutionRuntime
    from langgraph_sdk.runtime import _ReadRuntime as ReadRuntime
