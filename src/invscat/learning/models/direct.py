"""The direct estimator, which maps the encoded fields to an image without a physics layer."""

from typing import Self

from torch import Tensor

from invscat.learning.models.decoder import ImageDecoder
from invscat.learning.models.estimator import Estimator, MaskedFields
from invscat.learning.models.model_card import ModelCard
from invscat.learning.models.pca_encoder import PcaEncoder


class EncoderDecoderEstimator(Estimator):
    """The base class of the estimators that run a `PcaEncoder` and an `ImageDecoder` once for each scene."""

    def __init__(self, card: ModelCard, encoder: PcaEncoder | None = None) -> None:
        super().__init__(card)
        self.encoder = encoder or PcaEncoder(card.setup.shape, card.architecture.components)
        self.network = ImageDecoder(
            card.architecture, self.grid.shape, self.scaling.channel_count, has_std=card.has_physics_update
        )

    @classmethod
    def create_for_data(cls, card: ModelCard, noise_free: MaskedFields) -> Self:
        encoder = PcaEncoder.fit_to_fields(noise_free.fields, noise_free.mask, card.architecture.components)
        architecture = card.architecture.model_copy(update={"components": encoder.component_count})
        return cls(card.model_copy(update={"architecture": architecture}), encoder)


class DirectEstimator(EncoderDecoderEstimator):
    """Predicts the parameters and their standard deviations."""

    def estimate_parameters(self, data: MaskedFields, with_std: bool = True) -> tuple[Tensor, Tensor]:
        std_count = len(data.fields) if with_std else 0
        images, log_std, _ = self.network(self.encoder(data.fields, data.mask), std_count)
        return images.clamp(self.lower, self.upper) * self.region_mask, log_std.exp() * self.region_mask

    def get_weight_matrices(self, is_large_batch: bool) -> list[Tensor]:
        return self.network.get_weight_matrices(include_backbone=is_large_batch)
