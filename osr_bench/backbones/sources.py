"""Find the plugin that builds the backbone which `--backbone` names."""

import inspect
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from osr_bench.backbone import Backbone, Preprocessing, Published
from osr_bench.backbones import text_model
from osr_bench.backbones.built_in import BuiltIn
from osr_bench.backbones.method_network import PREFIX, MethodNetwork
from osr_bench.backbones.user_network import UserNetwork
from osr_bench.core import registry, source_code
from osr_bench.core.files import digest_of
from osr_bench.core.user_code import held_objects
from osr_bench.errors import UsageError
from osr_bench.method import Method
from osr_bench.recipe import GIVEN


@dataclass
class BackboneSource:
    """A source holds a backbone's plugin, and asks the plugin each question once for all runs.

    Attributes:
        origin: The reference by which another process finds the backbone again.
        name: The reference without any folder, for keys and labels.
        code: The hash of the backbone's code, or None if that code is part of the harness.
        trained_weights_digest: What inspecting the weights gave, by the number of classes.
    """

    backbone: Backbone
    origin: str
    name: str
    code: str | None = None
    trained_weights_digest: dict[int, tuple[str, bool]] = field(default_factory=dict)

    @property
    def is_built_in(self) -> bool:
        return isinstance(self.backbone, BuiltIn)

    @property
    def is_given(self) -> bool:
        """Return whether the data files hold the network's outputs, so that no network runs."""
        return self.name == GIVEN

    @property
    def is_trained(self) -> bool:
        """Return whether the user passed a module from Python, which comes with its weights."""
        return isinstance(self.backbone, UserNetwork) and self.backbone.is_module

    @property
    def trainer(self) -> registry.Plugin[Method] | None:
        """Return the method whose network this backbone is, if it is a method's."""
        return self.backbone.plugin if isinstance(self.backbone, MethodNetwork) else None

    @cached_property
    def takes_texts(self) -> bool:
        return self.origin.startswith("hf:") and text_model.is_description(self.config)

    @cached_property
    def preprocessing(self) -> Preprocessing:
        return self.backbone.preprocessing()

    @cached_property
    def published(self) -> Published:
        return self.backbone.published()

    @cached_property
    def config(self) -> dict[str, Any]:
        return self.backbone.config()

    def digest(self, config: dict[str, Any]) -> str | None:
        """Return the recipe's `code`: a hash of the backbone's code and configuration."""
        return digest_of([self.code, config]) if self.code or config else None


def find(reference: str, *, offline: bool = True) -> BackboneSource:
    """Return the source of a Python object, of FILE.py:NAME, or of a registered FAMILY[:NAME].

    The family `method` takes anything that --method takes.
    """
    if reference.lower().startswith(PREFIX):
        return _of_method(reference[len(PREFIX) :].strip())
    if name := held_objects.name_in(reference):
        definition = held_objects.find(reference)
        if _is_method(definition):
            return _of_method(reference)
        backbone = _as_backbone(definition, offline)
        return BackboneSource(backbone, reference, name, held_objects.code_of(definition))
    if file_reference := registry.split_file_reference(reference):
        path, name = file_reference
        name, definition = registry.named_in_file("backbone", path, name)
        if _is_method(definition):
            return _of_method(f"{path}:{name}")
        code = source_code.hash_of(definition, path)
        backbone = _as_backbone(definition, offline)
        return BackboneSource(backbone, f"{path}:{name}", f"{path.name}:{name}", code)
    return _registered(reference, offline)


def _is_method(definition: Any) -> bool:
    return inspect.isclass(definition) and issubclass(definition, Method)


def _of_method(reference: str) -> BackboneSource:
    """Return the source of a method's network. A user's class is found again like any other's."""
    plugin = registry.methods.load(reference)
    origin, name = plugin.origin, plugin.name
    if plugin.file:
        name = f"{plugin.file.name}:{name}"
    elif not held_objects.name_in(origin):
        origin = name = PREFIX + name
    code = source_code.hash_of(plugin.cls, plugin.file)
    return BackboneSource(MethodNetwork(plugin), origin, name, code)


def _registered(reference: str, offline: bool) -> BackboneSource:
    """Return the source of FAMILY or FAMILY:NAME, where NAME may be a path."""
    family, _, name = (part.strip() for part in reference.partition(":"))
    try:
        plugin = registry.backbones.load(family)
    except UsageError as error:
        raise UsageError(f"{error} Your own is FILE.py:NAME.") from None
    origin = label = f"{plugin.name}:{name}" if name else plugin.name
    if name.startswith((".", "/", "~")):
        path = Path(name).expanduser().resolve()
        name = str(path)
        origin = f"{plugin.name}:{path}"
        label = f"{plugin.name}:{path.name}"
    is_in_harness = plugin.cls.__module__.partition(".")[0] == "osr_bench"
    code = None if is_in_harness else source_code.hash_of(plugin.cls)
    return BackboneSource(plugin.cls(name, offline=offline), origin, label, code)


def _as_backbone(definition: Any, offline: bool) -> Backbone:
    """Return a `Backbone` for a user's class, function, module or `Backbone`."""
    if inspect.isclass(definition) and issubclass(definition, Backbone):
        return definition(offline=offline)
    if isinstance(definition, Backbone):
        return definition
    return UserNetwork(definition)
