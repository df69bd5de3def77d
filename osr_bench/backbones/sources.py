"""From what `--backbone` says to the plugin that builds it."""

import inspect
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from osr_bench.backbone import Backbone, Preprocessing, Published
from osr_bench.backbones.built_in import BuiltIn
from osr_bench.backbones.user_network import UserNetwork
from osr_bench.core import registry, source_code
from osr_bench.core.files import digest_of
from osr_bench.core.user_code import held_objects
from osr_bench.errors import UsageError
from osr_bench.recipe import GIVEN


@dataclass
class BackboneSource:
    """It asks the plugin each question once, however many runs there are."""

    backbone: Backbone
    origin: str  # what finds it again in another process
    name: str  # without any folder, for keys and labels
    code: str | None = None  # the hash of its code, unless that is the harness's
    own_weights: dict[int, tuple[str, bool]] = field(default_factory=dict)  # by number of classes

    @property
    def is_built_in(self) -> bool:
        return isinstance(self.backbone, BuiltIn)

    @property
    def is_given(self) -> bool:
        """Whether the data files hold the network's outputs, so that no network runs."""
        return self.name == GIVEN

    @property
    def is_trained(self) -> bool:
        """A module that the user passed from Python comes with its weights."""
        return isinstance(self.backbone, UserNetwork) and self.backbone.is_module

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
        """The recipe's `code`."""
        return digest_of([self.code, config]) if self.code or config else None


def find(reference: str, *, offline: bool = True) -> BackboneSource:
    if name := held_objects.name_in(reference):
        made = held_objects.find(reference)
        return BackboneSource(_of(made, offline), reference, name, held_objects.code_of(made))
    if in_file := registry.split_file_reference(reference):
        path, name = in_file
        name, made = registry.named_in_file("backbone", path, name)
        code = source_code.hash_of(made, path)
        return BackboneSource(_of(made, offline), f"{path}:{name}", f"{path.name}:{name}", code)
    family, _, name = (part.strip() for part in reference.partition(":"))
    try:
        plugin = registry.backbones.load(family)
    except UsageError as error:
        raise UsageError(f"{error} Your own is FILE.py:NAME.") from None
    origin = shown = f"{plugin.name}:{name}" if name else plugin.name
    if name.startswith((".", "/", "~")):
        path = Path(name).expanduser().resolve()
        name, origin, shown = str(path), f"{plugin.name}:{path}", f"{plugin.name}:{path.name}"
    is_ours = plugin.cls.__module__.partition(".")[0] == "osr_bench"
    plugin_code = None if is_ours else source_code.hash_of(plugin.cls)
    return BackboneSource(plugin.cls(name, offline=offline), origin, shown, plugin_code)


def _of(made: Any, offline: bool) -> Backbone:
    if inspect.isclass(made) and issubclass(made, Backbone):
        return made(offline=offline)
    return made if isinstance(made, Backbone) else UserNetwork(made)
