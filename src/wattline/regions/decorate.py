"""Wraps any kind of function so that its whole life, not just its call, is inside a context."""

import inspect
from collections.abc import AsyncGenerator, Callable, Generator, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import wraps
from typing import Any, TypeVar, cast

from wattline.regions.protocol import END, WORKING

Function = TypeVar("Function", bound=Callable[..., Any])
Context = Callable[[], AbstractContextManager[Any]]


def decorate(
    function: Function, context: Context, mark: Callable[[int], None] | None = None
) -> Function:
    """`mark` is told when a generator hands control to its consumer, and gets it back."""

    if isinstance(function, staticmethod | classmethod):
        return cast("Function", type(function)(decorate(function.__func__, context, mark)))

    @contextmanager
    def _suspended() -> Iterator[None]:
        assert mark
        mark(WORKING | END)
        try:
            yield
        finally:
            mark(WORKING)

    suspended: Context = _suspended if mark else nullcontext

    def plain(*args: Any, **kwargs: Any) -> Any:
        with context():
            return function(*args, **kwargs)

    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        with context():
            return await function(*args, **kwargs)

    def generator(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        with context():
            inner = function(*args, **kwargs)
            step, given = inner.send, None
            while True:
                try:
                    item = step(given)
                except StopIteration as stop:
                    return stop.value
                try:
                    with suspended():
                        step, given = inner.send, (yield item)
                except GeneratorExit:
                    inner.close()
                    raise
                except BaseException as error:
                    step, given = inner.throw, error

    async def async_generator(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        inner = function(*args, **kwargs)
        step, given = inner.asend, None
        while True:
            try:
                with context():  # per item: between items, the task belongs to the consumer
                    item = await step(given)
            except StopAsyncIteration:
                return
            try:
                step, given = inner.asend, (yield item)
            except GeneratorExit:
                await inner.aclose()
                raise
            except BaseException as error:
                step, given = inner.athrow, error

    wrapper: Callable[..., Any] = plain
    if inspect.iscoroutinefunction(function):
        wrapper = coroutine
    elif inspect.isgeneratorfunction(function):
        wrapper = generator
    elif inspect.isasyncgenfunction(function):
        wrapper = async_generator
    return cast("Function", wraps(function)(wrapper))
