"""Electromagnetic inverse scattering: from measured microwave fields to an image of permittivity."""

import lazy_loader

# `__init__.pyi` lists the public names. Each loads when first used, so `invscat --help` needs no PyTorch.
_get_public_name, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    if name == "__version__":
        from importlib.metadata import version

        return version("invscat")
    return _get_public_name(name)
