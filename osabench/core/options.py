"""Models' options, typed by their constructors' signatures."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import yaml
from pydantic import ConfigDict, TypeAdapter, ValidationError

from osabench.utils.errors import InputError, create_name_error


@dataclass(frozen=True)
class Option:
    type: Any
    default: Any

    def parse(self, text: str) -> Any:
        config = ConfigDict(allow_inf_nan=False, arbitrary_types_allowed=True)
        adapter = TypeAdapter(self.type, config=config)
        # Text alone cannot express None, a literal number, or what an untyped option means.
        if self.type is not Any:
            with suppress(ValidationError):
                return adapter.validate_python(text)
        with suppress(yaml.YAMLError):
            return adapter.validate_python(None if text.lower() == "none" else yaml.safe_load(text))
        return adapter.validate_python(text)


def options_of(constructor: Callable[..., object], skip: int = 0) -> dict[str, Option]:
    """Return the named arguments after the first `skip`, typed by annotation or else by default."""
    options = {}
    for parameter in list(inspect.signature(constructor, eval_str=True).parameters.values())[skip:]:
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        annotation = parameter.annotation
        if annotation is parameter.empty:
            is_scalar = isinstance(parameter.default, bool | int | float | str)
            annotation = type(parameter.default) if is_scalar else Any
        options[parameter.name] = Option(annotation, parameter.default)
    return options


def parse_settings(
    model: str, assignments: list[str], options: Mapping[str, Option]
) -> dict[str, Any]:
    """Return every option's value, given assignments such as "ns_steps=3"."""
    assigned = {}
    for assignment in assignments:
        name, equals, text = (part.strip() for part in assignment.partition("="))
        if name not in options:
            raise create_name_error(f"option of {model}", name, options)
        if not equals or name in assigned:
            raise InputError(f"Give the option {name} one value, as in {model}:{name}=VALUE.")
        try:
            assigned[name] = options[name].parse(text)
        except ValidationError as error:
            raise InputError(f"{model}:{assignment}: {error.errors()[0]['msg']}.") from error
    settings = {name: option.default for name, option in options.items()} | assigned
    for name, value in settings.items():
        if value is inspect.Parameter.empty:
            raise InputError(f"The option {name} has no default. Write {model}:{name}=VALUE.")
    return settings
