"""Limits as TOML."""

import re

import msgspec

from nodeproof.model.limits import Limits


def _escaped(text: str) -> str:
    return re.sub(r'[^ -~]|["\\]', lambda found: f"\\U{ord(found[0]):08X}", text)


def _toml(value: object) -> str:
    if isinstance(value, dict):
        keys = (key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else _toml(key) for key in value)
        pairs = (f"{key} = {_toml(one)}" for key, one in zip(keys, value.values(), strict=True))
        return f"{{ {', '.join(pairs)} }}"
    return f'"{_escaped(value)}"' if isinstance(value, str) else repr(value)


def limits_text(limits: Limits, source: str) -> str:
    lines = [f"# Made by nodeproof fleet from {_escaped(source)}."]
    lines += [f"gpus = {limits.gpus}"] * bool(limits.gpus)
    for limit in msgspec.to_builtins(limits.limit):
        lines += ["", "[[limit]]", *(f"{key} = {_toml(value)}" for key, value in limit.items())]
    return "\n".join(lines) + "\n"
