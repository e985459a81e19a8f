"""The built-in providers and the user's files, each as a function for an operator's name."""

import sys
import types
from collections.abc import Callable, Iterable
from pathlib import Path

import torch

from tokenroof_torch import Case, Form

from .errors import Refusal
from .operators import OPERATORS

Provider = dict[str, Callable[[Case], object]]

PRECISIONS = (torch.float32, torch.float16, torch.bfloat16)


def built_in(name: str) -> Provider:
    functions = {operator: getattr(ways, name) for operator, ways in OPERATORS.items()}
    return {operator: function for operator, function in functions.items() if function}


def from_file(file: dict[str, str], operators: list[str]) -> Provider:
    name, path = file["name"], file["path"]
    module = types.ModuleType(f"tokenroof_provider_{name}")
    module.__file__ = path
    sys.modules[module.__name__] = module
    sys.path.append(str(Path(path).absolute().parent))
    try:
        code = compile(Path(path).read_bytes(), path, "exec")
    except (SyntaxError, ValueError) as error:
        raise Refusal(f"{path} is not valid Python: {error}") from error
    exec(code, vars(module))
    # `from torch import cos` is an import, not an implementation.
    provider = {
        operator: function
        for operator, function in vars(module).items()
        if operator in operators
        and callable(function)
        and not (getattr(function, "__module__", "") or "").startswith(("torch", "math", "numpy"))
    }
    if not provider:
        raise Refusal(
            f"{path} implements no operator; "
            "define a function with an operator's name, such as `def softmax(case)`"
        )
    return provider


def as_forms(offered: object) -> dict[str | None, Form]:
    """What a provider's function returned, by name."""
    items = list(offered) if isinstance(offered, Iterable) else [offered]
    forms: dict[str | None, Form] = {}
    for item in items:
        form = Form(item) if callable(item) else item
        if not isinstance(form, Form):
            raise Refusal(
                f"the provider returned {type(form).__name__}; "
                "return the function to time, a Form, or a list of Forms"
            )
        if form.name in forms or not isinstance(form.name, str | None):
            raise Refusal("give each of the provider's forms a string of its own as its name")
        if form.precision not in PRECISIONS:
            raise Refusal(f"precision is {form.precision!r}; choose from {PRECISIONS}")
        forms[form.name] = form
    return forms
