"""An image's instructions, decoded a function at a time, without the data among them."""

from bisect import bisect_right

from wattline.predictors.cortex.image import Image, Symbol
from wattline.predictors.cortex.instruction import Instruction, decode

_WINDOW = 512  # bytes decoded at once where no function is known


class Listing:
    def __init__(self, image: Image) -> None:
        self._image = image
        self._functions: dict[Symbol, list[Instruction]] = {}
        self._instructions: dict[int, Instruction] = {}

    def of(self, function: Symbol) -> list[Instruction]:
        if function not in self._functions:
            found = self._functions[function] = self._sweep(function.address, self._end(function))
            self._instructions |= {one.address: one for one in found}
        return self._functions[function]

    def at(self, address: int) -> Instruction | None:
        if address not in self._instructions and (function := self._image.function_at(address)):
            self.of(function)
        if address not in self._instructions:
            code = self._image.read(address, _WINDOW + 2)
            for one in decode(code, address):
                if one.address >= address + _WINDOW - 20 and not one.condition:
                    break
                self._instructions[one.address] = one
                if not one.may_fall_through:  # data may follow
                    break
        return self._instructions.get(address)

    def _end(self, function: Symbol) -> int:
        if function.size:
            return function.address + function.size
        after = bisect_right(self._image.functions, function)
        later = (one.address for one in self._image.functions[after : after + 1])
        ends = (part.stop for part in self._image.code_ranges if function.address in part)
        return min(next(later, 1 << 32), next(ends, function.address))

    def _sweep(self, start: int, end: int) -> list[Instruction]:
        marks = self._image.data_marks
        inside = marks[bisect_right(marks, (start, True)) : bisect_right(marks, (end - 1, True))]
        found, is_data = [], False
        for address, data_follows in (*inside, (end, not is_data)):
            if address == end or data_follows != is_data:
                found += [] if is_data else decode(self._image.read(start, address - start), start)
                start, is_data = address, data_follows
        return found
