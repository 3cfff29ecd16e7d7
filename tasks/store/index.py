"""Turns items and queries into vectors."""

import asyncio
import inspect
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from typing import Any

from langchain.embeddings import init_embeddings
from langchain_core.embeddings import Embeddings
from langgraph.store.base import get_text_at_path

from holdover.config import Config
from holdover.config.imports import import_named
from holdover.config.store import StoreIndexConfig
from holdover.digest import digest
from holdover.errors import ConfigError
from holdover.ledger.store import probes
from holdover.ledger.store.items import Indexed
from holdover.ledger.store.vectors import Vector
from holdover.tasks.endings.failures import halt_for
from holdover.tasks.endings.kinds import BackOff, Halted
from holdover.tasks.store.callers import Caller
from holdover.tasks.store.values import as_json
from holdover.telemetry.log import log

Embed = Embeddings | Callable[[list[str]], Any]

# Where LangChain's classes keep the name of their model.
_MODEL_ATTRIBUTES = ("model", "model_name", "model_id", "deployment")


class Index:
    def __init__(self, embed: Embed, fields: Sequence[str] | None, dims: int | None = None) -> None:
        self.fields = list(fields or ["$"])
        # Jobs take turns to embed what the index lacks, so that a worker pays for it once.
        self.catching_up = threading.Lock()
        self._embed = embed
        self._dims = dims
        self._declared = digest([_identity(embed), self.fields])[:16]
        self._model: str | None = None

    def name(self, caller: Caller, vector: Vector) -> str:
        """Return the name that the vector is stored under.

        Vectors are compared only with those of the same model, fields and length.
        """
        if self._model is None:
            self._model = self._identify(caller)
        return f"{self._model}:{len(vector)}"

    def _identify(self, caller: Caller) -> str:
        """Recognize the model by what it does, as a function keeps its name when its model changes.

        A test's fake may be random, or may know only its own texts. It is known by its name alone.
        """
        try:
            first, second = self._vectors(caller, [probes.TEXT] * 2)
        except Halted:
            raise
        except Exception as error:
            cause = f"it raised {type(error).__name__} for a sample text"
        else:
            if probes.are_alike(first, second):
                return str(caller.write(probes.identify, self._declared, first))
            cause = "it gave two different vectors for one text"
        log.warning("a change of the store's embedding model would go unnoticed", cause=cause)
        return self._declared

    def of_query(self, caller: Caller, query: str) -> Vector:
        return self._vectors(caller, [query], is_query=True)[0]

    def of_items(
        self, caller: Caller, items: Sequence[tuple[Mapping[str, Any], Indexed]]
    ) -> list[list[Vector]]:
        texts = [self._texts(value, indexed) for value, indexed in items]
        together = [text for each in texts for text in each]
        vectors = iter(self._vectors(caller, together) if together else ())
        return [list(islice(vectors, len(each))) for each in texts]

    def _texts(self, value: Mapping[str, Any], indexed: Indexed) -> list[str]:
        paths, plain = self.fields if indexed is None else indexed or (), as_json(value)
        return [text for path in paths for text in get_text_at_path(plain, path) if text]

    def _vectors(self, caller: Caller, texts: list[str], is_query: bool = False) -> list[Vector]:
        from holdover.tasks.store.ranking import unit_vectors  # NumPy is slow to load.

        try:
            made = self._call(caller, texts, is_query)
        except Exception as error:
            halt = halt_for(error, "The store's embedding model")
            if isinstance(halt, BackOff):
                raise Halted(halt) from error
            raise
        return unit_vectors(made, len(texts), self._dims)

    def _call(self, caller: Caller, texts: list[str], is_query: bool) -> Any:
        embed = self._embed
        if isinstance(embed, Embeddings):
            return [embed.embed_query(texts[0])] if is_query else embed.embed_documents(texts)
        if not inspect.iscoroutine(made := embed(texts)):
            return made
        return asyncio.run_coroutine_threadsafe(made, caller.loop()).result()


def load_index(config: Config, settings: StoreIndexConfig) -> Index:
    """Build the index. Its `embed` names the user's code, or else LangChain's `provider:model`."""
    try:
        embed = import_named(config, settings.embed)
    except ConfigError as not_imported:
        if settings.embed.partition(":")[0].endswith(".py"):
            raise
        try:
            embed = init_embeddings(settings.embed)
        except Exception as error:
            cause = config.environment.redact(str(error)).partition("\n")[0]
            may_be_code = re.fullmatch(r"[\w.:]+", settings.embed)
            raise ConfigError(
                f"The store's index cannot use {settings.embed!r}. As a provider's model: {cause}"
                + (f" As your own code: {not_imported}" if may_be_code else "")
            ) from error
    if isinstance(embed, type) or not (isinstance(embed, Embeddings) or callable(embed)):
        raise ConfigError(
            f"store_index names {settings.embed!r}, which is neither an Embeddings object nor a "
            "function from texts to vectors."
        )
    return Index(embed, settings.fields, settings.dims)


def _identity(embed: Any) -> list[Any]:
    named = embed if hasattr(embed, "__qualname__") else type(embed)
    models = [getattr(embed, name, None) for name in _MODEL_ATTRIBUTES]
    # A cache, a partial or a method has the model inside it.
    inner = [getattr(embed, name, None) for name in ("underlying_embeddings", "func", "__self__")]
    return [
        f"{named.__module__}.{named.__qualname__}",
        [each for each in models if isinstance(each, str)],
        [_identity(each) for each in inner if each is not None],
    ]
