"""A Model that consists of the shared trunk and a plugin's memory."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Literal, Self

import torch
from torch import Tensor

from osabench.contract.runner import run_contract_checks
from osabench.core.memory import Dims, Enhancer, Memory, count_state_bytes, get_legacy_options
from osabench.core.model import Model, Segmenter, Trained, Training
from osabench.core.options import Option, options_of
from osabench.core.protocol import ChannelCount, NonNegative, Protocol
from osabench.inference.cached import create_frame_encoder
from osabench.inference.segmenter import NetworkSegmenter
from osabench.nn.construction import create_network, get_dims
from osabench.nn.network import Network
from osabench.nn.trunk import STRIDE
from osabench.training.batches import draw_frame_batch
from osabench.training.clip_store import ClipStore
from osabench.training.feature_pool import FeaturePool, open_feature_pool
from osabench.training.frozen_encoder import load_shared_weights
from osabench.training.trainer import train_network
from osabench.training.validation import draw_validation_batches
from osabench.utils.errors import InputError, create_name_error

SHARED_OPTIONS = {"enhancer": Option(str, "none"), "lr_scale": Option(NonNegative, 1.0)}
OVERRIDABLE_OPTIONS = {
    "key_dim": Option(ChannelCount | None, None),
    "value_dim": Option(ChannelCount | None, None),
    "read_order": Option(Literal["before", "after"], "before"),
}
"""A memory's own argument of the same name replaces each of these."""


class RecurrentModel(Model):
    """`RecurrentModel("mine", memory=MyMemory, enhancer="my-enhancer")`.

    Keyword arguments are defaults for the options: the memory's own, and those of every
    recurrent model, which docs/plugins.md lists.
    """

    uses_shared_encoder = True

    def __init__(
        self,
        name: str,
        memory: type[Memory],
        *,
        summary: str = "",
        is_control: bool = False,
        **defaults: Any,
    ) -> None:
        if not (isinstance(memory, type) and issubclass(memory, Memory)):
            raise TypeError(f"memory must be a subclass of osabench.Memory, not {memory!r}")
        summary = summary or (memory.__doc__ or "").strip().split("\n")[0]
        super().__init__(name, summary=summary, is_control=is_control)
        self.memory = memory
        self.enhancer: type[Enhancer] = Enhancer
        own_options = options_of(memory, skip=1)
        self._own_option_names = sorted(own_options.keys() - SHARED_OPTIONS.keys())
        self._options = own_options | SHARED_OPTIONS
        self._options |= {k: v for k, v in OVERRIDABLE_OPTIONS.items() if k not in own_options}
        for key, default in defaults.items():
            if key not in self._options:
                raise create_name_error(f"option of {name}", key, self._options)
            self._options[key] = replace(self._options[key], default=default)
        self.settings = {key: option.default for key, option in self._options.items()}

    def options(self) -> dict[str, Option]:
        return self._options

    def configure(
        self, name: str, settings: dict[str, Any], enhancers: Mapping[str, type[Enhancer]]
    ) -> Self:
        model = super().configure(name, settings, enhancers)
        enhancer_classes: dict[str, type[Enhancer]] = {"none": Enhancer, **enhancers}
        if (enhancer_name := settings["enhancer"] or "none") not in enhancer_classes:
            raise create_name_error("enhancer", enhancer_name, enhancer_classes)
        model.enhancer = enhancer_classes[enhancer_name]
        return model

    def list_classes(self) -> list[type]:
        return [type(self), self.memory, self.enhancer]

    def run_checks(self, protocol: Protocol, *, quick: bool) -> dict[str, str | None]:
        dims = self._resolve_dims(get_dims(protocol))
        return run_contract_checks(self.create_memory, self.enhancer, dims, quick=quick)

    def measure_footprint(self, protocol: Protocol) -> tuple[int, int]:
        dims, grid_size = get_dims(protocol), protocol.data.size // STRIDE
        memory, enhancer = self.create_memory(dims), self.enhancer(dims.context)
        parameters = [*memory.parameters(), *enhancer.parameters()]
        state = memory.initial_state(1, (grid_size, grid_size), torch.device("cpu"))
        return sum(parameter.numel() for parameter in parameters), count_state_bytes(state)

    def create_memory(self, dims: Dims) -> Memory:
        settings = self.settings | get_legacy_options(self.memory, self.weights_version)
        arguments = {name: settings[name] for name in self._own_option_names}
        memory = self.memory(self._resolve_dims(dims), **arguments)
        # A subclass or a wrapper might not forward a legacy option to the class that declares it.
        for module in memory.modules():
            if isinstance(module, Memory):
                vars(module).update(get_legacy_options(type(module), self.weights_version))
        return memory

    def create_network(self, protocol: Protocol, seed: int, *, pretrained: bool) -> Network:
        dims = self._resolve_dims(get_dims(protocol))
        network = create_network(
            self.create_memory, self.enhancer, protocol, seed, pretrained=pretrained, dims=dims
        )
        network.reads_after_write = self._get_overridable_setting("read_order") == "after"
        return network

    def _resolve_dims(self, dims: Dims) -> Dims:
        key, value = map(self._get_overridable_setting, ("key_dim", "value_dim"))
        return Dims(key or dims.key, value or dims.value, dims.context)

    def _get_overridable_setting(self, name: str) -> Any:
        return None if name in self._own_option_names else self.settings[name]

    def create_untrained(self, protocol: Protocol, device: torch.device) -> Segmenter:
        network = self.create_network(protocol, 0, pretrained=False)
        return NetworkSegmenter(network, protocol, device)

    def train(self, training: Training) -> Trained:
        protocol, lr_scale = training.protocol, self.settings["lr_scale"]
        is_frozen = protocol.train.encoder == "frozen"
        pretrained = protocol.network.pretrained and not is_frozen
        network = self.create_network(protocol, training.seed, pretrained=pretrained)
        if not is_frozen:
            store = ClipStore(training.train, protocol.data, training.device)
            draw_batch = partial(draw_frame_batch, training, store)
            return train_network(
                network, training, lr_scale, draw_batch, draw_validation_batches(training)
            )

        shared = load_shared_weights(training)
        network.load_state_dict(shared.weights, strict=False)
        for module in network.list_frozen_modules():
            module.requires_grad_(False)
        encoder = create_frame_encoder(network, protocol, training.device)
        pool = open_feature_pool(training, encoder)
        draw_features = FeaturePool(pool, training).draw_batch
        trained = train_network(
            network, training, lr_scale, draw_features, draw_validation_batches(training, encoder)
        )
        shared_seconds = shared.seconds + pool.arrays["seconds"].item()
        return replace(
            trained, encoder_digest=network.digest_frozen_modules(), shared_seconds=shared_seconds
        )

    def load(
        self, weights: dict[str, Tensor], protocol: Protocol, device: torch.device
    ) -> Segmenter:
        network = self.create_network(protocol, 0, pretrained=False)
        try:
            network.load_state_dict(weights)
        except RuntimeError as error:
            reason = " ".join(str(error).split())
            raise InputError(
                f"The weights do not match the current architecture of {self.name}. {reason}"
            ) from error
        return NetworkSegmenter(network, protocol, device)
