"""The options that say how a user's shader is called, as `check`, `bench` and `tune` take them."""

from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from vkcompute.bench import expressions
from vkcompute.check import inputs, notation
from vkcompute.cli._shared import Texts, check_outputs, takes
from vkcompute.errors import ArgumentError

ShaderFile = Annotated[Path | None, typer.Argument(metavar="[SHADER]", help="A GLSL, .hlsl, .slang or .spv file.")]
Threads = Annotated[str | None, takes("N", "Invocations, such as 1024 or 640x480.", "--threads")]
Groups = Annotated[str | None, takes("N", "Groups, in the place of --threads.", "--groups")]
Arguments = Annotated[Texts, takes("NAME=VALUE", "A buffer, a texture, a sampler or a constant.", "--arg")]
Expect = Annotated[Texts, takes("NAME=FILE", "The right answer for an output, as .npy or an image.", "--expect")]
Partial = Annotated[Texts, takes("NAME", "An output that need not be written whole.", "--partial")]
Scratch = Annotated[Texts, takes("NAME", "An output whose content is not checked.", "--scratch")]
Rtol = Annotated[float | None, takes("R", "Relative tolerance of floats.", "--rtol")]
Atol = Annotated[float | None, takes("A", "Absolute tolerance.", "--atol")]
Defines = Annotated[Texts, takes("NAME[=VALUE]", "A macro.", "--define", "-D")]
Include = Annotated[Texts, takes("DIR", "A folder for #include.", "--include", "-I")]
Bytes = Annotated[str | None, takes("N", "The bytes that a launch must read and write, such as 12*2**20.", "--bytes")]
Operations = Annotated[str | None, takes("N", "Its float operations, a multiply-add being two.", "--operations")]

ByValues = Callable[[Mapping[str, Any]], Any]


def refuse_options(given: Mapping[str, object], reason: str) -> None:
    """`given` has the options' values by their names."""
    for option, value in given.items():
        if value is not None and value is not False and value != []:
            raise ArgumentError(f"{option} {reason}")


def launch_sizes(shader: Path, threads: str | None, groups: str | None, names: Collection[str]) -> list[Any]:
    """For the invocations and the groups, None or a function of the values that may be named in braces."""
    if threads is None and groups is None:
        raise ArgumentError(f"{shader}: give the number of invocations, such as --threads 1024")

    def size(text: str, option: str) -> ByValues:
        fill = expressions.template(text, names, option, rounds_up=True)
        return lambda values: notation.shape(fill(values), option)

    return [
        text if text is None else size(text, option) for text, option in ((threads, "--threads"), (groups, "--groups"))
    ]


def amount(text: str | None, option: str, names: Collection[str]) -> ByValues:
    """It is an expression as a whole, so braces are not needed."""
    if text is None:
        return lambda _: None
    expression = expressions.Expression(text.replace("{", "(").replace("}", ")"), names, option)

    def checked(values: Mapping[str, Any]) -> float:
        if isinstance(number := expression(values), bool) or not isinstance(number, int | float) or not number > 0:
            raise ArgumentError(f"{option}: expected a number above 0, got {text!r:.80}")
        return number

    return checked


def texts(given: list[str] | None, option: str, names: Collection[str]) -> Callable[[Mapping[str, Any]], list[str]]:
    fills = [expressions.template(text, names, option) for text in given or []]
    return lambda values: [fill(values) for fill in fills]


def check_reports(*reports: Path | None, read: Iterable[Path | None]) -> None:
    check_outputs(*reports, inputs=read)
    for path in filter(inputs.is_source, filter(None, reports)):
        raise ArgumentError(f"{path}: is a shader's source, and would be overwritten; give another name")
