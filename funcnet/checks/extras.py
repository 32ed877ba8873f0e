"""Optional packages, imported when they are first needed."""

from importlib import import_module
from typing import Any

_EXTRAS = {"matplotlib": "plot", "cloudpickle": "sklearn"}  # the others have their packages' names


def optional(module: str, user: str) -> Any:
    top = module.partition(".")[0]
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        package = "scikit-learn" if top == "sklearn" else top
        raise ModuleNotFoundError(
            f"{user} needs {package}, which is not installed. Run: pip install {package} "
            f'(or, in funcnet\'s folder: pip install ".[{_EXTRAS.get(top, top)}]")',
            name=top,
        ) from error
