"""The energy of a Cortex-M ELF file on a board."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from wattline.core.errors import WattlineError
from wattline.core.extras import import_extra
from wattline.core.prediction import Prediction
from wattline.predictors.cortex.battery import Battery
from wattline.predictors.cortex.board import Board, load_board

if TYPE_CHECKING:
    from wattline.predictors.cortex.call import Value
    from wattline.predictors.cortex.pricing import Bill

Path = str | os.PathLike[str]


def require_emulator() -> None:
    for module in ("capstone", "elftools", "multi_demangle", "unicorn"):
        import_extra(module, "firmware")


def predict_firmware(
    path: Path,
    board: Path | Board | None = None,
    *,
    battery_ah: float | None = None,
    battery_wh: float | None = None,
    duty: float | None = None,
    period_s: float | None = None,
    **options: Any,
) -> Prediction:
    """Takes the options of `price_firmware` too."""
    battery = Battery(battery_ah, battery_wh, duty, period_s)
    _check_positive(period=period_s, capacity=battery_ah if battery_wh is None else battery_wh)
    bill = price_firmware(path, board, **options)
    from wattline.predictors.cortex.breakdown import prediction_of

    return prediction_of(bill, battery if any(part is not None for part in battery) else None)


def price_firmware(
    path: Path,
    board: Path | Board | None = None,
    *,
    function: str | None = None,
    arguments: Sequence["Value"] = (),
    values: Mapping[str, "Value"] | None = None,
    start: str | None = None,
    until: str | None = None,
    duration_s: float | None = None,
    budget: float | None = None,
    stubs: Mapping[int, int] | None = None,
    interrupts: Mapping[int, float] | None = None,
    stdin: bytes = b"",
    read: Sequence[str] = (),
    static: bool = False,
    bounds: Mapping[str, float] | None = None,
    trace: Path | None = None,
    core: str | None = None,
    clock_hz: float | None = None,
    accelerator: Literal["on", "off"] | None = None,
    peripherals: Literal["on", "off"] | None = None,
    voltage_v: float | None = None,
    current_a: float | None = None,
    sleep_current_a: float | None = None,
) -> "Bill":
    """docs/firmware.md describes the options, which are those of `wattline predict`."""
    require_emulator()
    from wattline.predictors.cortex.emulator import DEFAULT_BUDGET, emulate
    from wattline.predictors.cortex.image import load_image
    from wattline.predictors.cortex.pricing import Bill

    image, chosen = load_image(path), load_board(board)
    if chosen.power_model and (core or accelerator or peripherals or voltage_v or current_a):
        raise WattlineError(
            f"the power model of {chosen.name} holds only for the set-up that it was fitted on"
        )
    if chosen.supply and voltage_v not in (None, chosen.voltage_v) and current_a is None:
        raise WattlineError(
            f"the currents of {chosen.name} are for {chosen.voltage_v:g} V: give --current too"
        )
    chosen = chosen.changed(
        core=core,
        clock_hz=clock_hz,
        accelerator=accelerator and accelerator == "on",
        peripherals=peripherals and peripherals == "on",
        voltage_v=voltage_v,
        current_a=current_a,
        sleep_current_a=sleep_current_a,
        deep_sleep_current_a=sleep_current_a,
    )
    if image.reset_address < chosen.flash.size <= chosen.flash.start:  # linked for the alias at 0
        chosen = chosen.changed(flash={"start": 0, "size": chosen.flash.size})
    _check_positive(duration=duration_s, budget=budget)
    if not all(0 <= n < 496 and 1e-6 <= period < 1e9 for n, period in (interrupts or {}).items()):
        raise WattlineError("an interrupt needs a number below 496, and a period of 1 µs or more")
    if not all(0 <= passes < 1e18 for passes in (bounds or {}).values()):
        raise WattlineError("a loop's bound must be a number from 0 to 1e18")
    if bounds and not static:
        raise WattlineError("--bound needs --static")
    emulated = start, until, duration_s, budget, stubs, interrupts, stdin, read
    if (static or trace) and any(emulated):
        raise WattlineError("--static and --trace run nothing, so they take no option for a run")
    if trace:
        from wattline.predictors.cortex.trace import read_trace

        if static or function or arguments or values:
            raise WattlineError(
                "--trace prices the whole trace: drop --static, --function and --set"
            )
        execution = read_trace(trace, image, chosen)
    elif static:
        from wattline.predictors.cortex.static import estimate

        execution = estimate(image, chosen, function, arguments, values or {}, bounds or {})
    else:
        execution = emulate(
            image,
            chosen,
            function=function,
            arguments=arguments,
            values=values,
            start=start,
            until=until,
            duration_s=duration_s,
            budget=budget or DEFAULT_BUDGET,
            stubs=stubs,
            interrupts=interrupts,
            stdin=stdin,
            read=read,
        )
    unchecked = execution.stretches if static or trace else []
    for one in dict.fromkeys(step.instruction for part in unchecked for step in part.steps):
        if not one.runs_on(chosen.core):
            raise WattlineError(
                f"`{one.text}` at {image.place(one.address)} is no instruction of a "
                f"Cortex-{chosen.core.upper()}, the core of {chosen.name}"
            )
    return Bill(execution, image, chosen)


def _check_positive(**amounts: float | None) -> None:
    for name, amount in amounts.items():
        if amount is not None and not 0 < amount < 1e18:
            raise WattlineError(f"the {name} must be a positive number")
