"""The retry loop, for sync and for async code. Every way of retrying ends up here.

Attempts run outside any `except` block, so that one error never becomes the context of the next.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from inspect import isawaitable
from typing import Any, TypeAlias

from ritenta import _event_loop
from ritenta._call import futures
from ritenta._call.driver import Driver
from ritenta._call.flight import Flight
from ritenta._call.operations import wraps_async
from ritenta._call.race import Race
from ritenta._call.scopes import current as current_scope
from ritenta._call.verdicts import Pending, awaited, is_coroutine, refuse_coroutine
from ritenta._call.waiting import BlockedEventLoop
from ritenta._telemetry import log

Work: TypeAlias = Callable[[Flight], Any]
_UNGUARDED = nullcontext()


def loop(driver: Driver, work: Work, ended: Flight | None = None) -> Any:
    """`ended` is a first attempt that the caller has made already.

    If the work turns out to return a coroutine, so does this, and the call goes on when that is awaited.
    """
    goes_on = False
    try:
        while (flight := ended or next_attempt(driver)) is not None:
            if ended is None:
                token = current_scope.set(flight.scope)
                try:
                    flight.result = work(flight)
                except Exception as error:
                    flight.error = error
                finally:
                    current_scope.reset(token)
            ended = None
            if is_coroutine(flight.result):
                if driver.has_blocked and _event_loop.running():
                    log.blocked_event_loop(driver.name())
                goes_on = True
                return loop_async(driver, beginning_with(flight.result, work))
            if futures.is_future(type(flight.result)):
                goes_on, first, flight.result = True, flight.result, None
                return _after_future(driver, first, work)
            driver.record(flight, driver.ask(flight, sys.exc_info()[1]))
        result = driver.conclude()
        if driver.ending == "gave-up" and is_coroutine(result):
            refuse_coroutine(result)
        goes_on = driver.ending == "deliver"
        return driver.hand_over(result)
    except BaseException as error:
        if isinstance(error, BlockedEventLoop) and driver.starting is None and wraps_async(driver.operation):
            goes_on = True
            return loop_async(driver, work)
        driver.abandon(error)
        raise
    finally:
        if not goes_on:
            driver.close()


def _after_future(driver: Driver, first: Any, work: Work) -> Any:
    rest = beginning_with(first, work)
    if hasattr(first, "get_loop"):
        return first.get_loop().create_task(loop_async(driver, rest))
    return futures.after(first, lambda: loop(driver, lambda flight: rest(flight).result()))


def next_attempt(driver: Driver) -> Flight | None:
    """Waits until there is an attempt to make. `None` means that there will be no more."""
    clock = driver.plan.clock
    while True:
        match driver.advance():
            case ("await", _):
                return driver.starting
            case ("finish", _):
                return None
            case ("sleep", delay, queue, _):
                delay, was_woken, driver.has_blocked = driver.left_of(delay), False, True
                if queue is None or driver.waiter is None:
                    clock.sleep(delay)
                else:
                    driver.refuse_deadlock(queue)
                    was_woken = driver.waiter.sleep(clock, delay)
                driver.call.slept(was_woken, clock.now())
            case ("ask", target, role, within):
                trip = driver.send_question(target, role)
                driver.take_reply(trip, is_over=trip.wait(within))
            case ("batch", wait, _):
                wait()
            case _:
                return None


async def loop_async(driver: Driver, work: Work, ended: Flight | None = None) -> Any:
    driver.is_async = True
    race = None
    if driver.plan.hedges and driver.may_hedge:
        race = driver.runner = Race(driver, partial(_attempt, driver, work))
    try:
        while (flight := ended or await next_attempt_async(driver, race)) is not None:
            if ended is None and race is None:
                await _attempt(driver, work, flight)
            verdict, ended = driver.ask(flight, sys.exc_info()[1]), None
            driver.record(flight, await awaited(verdict) if isinstance(verdict, Pending) else verdict)
        if race is not None:
            await race.finish()
        result = driver.conclude()
        return driver.hand_over(await result if driver.ending == "gave-up" and is_coroutine(result) else result)
    except BaseException as error:
        driver.abandon(error)
        if race is not None:
            await race.finish()
        raise
    finally:
        driver.runner = None
        if driver.ending != "deliver":
            driver.close()
        if driver.closings:
            await catch_up(driver)


async def next_attempt_async(driver: Driver, race: Race | None = None) -> Flight | None:
    """As `next_attempt`. A race makes the attempts itself, so with one this gives the next that has ended."""
    clock = driver.plan.clock
    while True:
        action = driver.advance()
        if driver.hooks or driver.closings:
            await catch_up(driver)
        match action:
            case ("await", timer):
                if (flight := driver.starting if race is None else await race.next_ended(timer)) is not None:
                    return flight
                driver.hedge()
            case ("sleep", delay, queue, _):
                delay, was_woken = driver.left_of(delay), False
                if queue is None or driver.waiter is None:
                    await clock.sleep_async(delay)
                else:
                    was_woken = await driver.waiter.sleep_async(clock, delay)
                driver.call.slept(was_woken, clock.now())
            case ("ask", target, role, within):
                trip = driver.send_question(target, role)
                driver.take_reply(trip, is_over=await trip.wait_async(within))
            case ("batch", _, wait):
                await wait()
            case ("hooks",):
                pass
            case _:
                return None


async def _attempt(driver: Driver, work: Work, flight: Flight) -> None:
    is_timed = flight.timeout is not None and driver.times_attempts
    try:
        with flight.scope, flight.limit() if is_timed else _UNGUARDED:
            flight.result = await work(flight)
    except Exception as error:
        flight.error = error


async def catch_up(driver: Driver) -> None:
    """Connections are closed before any hook is awaited, so that a cancellation there cannot keep one."""
    hooks, driver.hooks = driver.hooks, ()
    try:
        while driver.closings:
            close, driver.closings = driver.closings[0], driver.closings[1:]
            if isawaitable(closing := close()):
                await closing
        for hook in hooks:
            await hook
    finally:
        for hook in hooks:
            hook.close()


def work_of(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Work:
    return lambda _: function(*args, **kwargs)


def beginning_with(coroutine: Any, work: Work) -> Work:
    """The same work, whose first call has been made already and gave this coroutine."""
    begun = [coroutine]
    return lambda flight: begun.pop() if begun else work(flight)
