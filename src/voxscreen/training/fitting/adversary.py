"""The domain discriminator, behind gradient reversal (Eq. 9 to 12)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from voxscreen.models.network import head

NOBODY = -1
"""The speaker of a row that only fills a batch."""


def reverse_gradient(values: Tensor, strength: float | Tensor) -> Tensor:
    """The identity, whose gradient is multiplied by `-strength`."""
    return values.detach() - strength * (values - values.detach())


class Adversary(nn.Module):
    """Guesses which of the fitting speakers a segment is from.

    A speaker's identity gives away the label, so hiding it from the plain discriminator also hides depression.
    With `within_class`, the guess is only among speakers of the same label, and the two losses stop fighting.
    """

    rivals: Tensor

    def __init__(self, width: int, hidden: int, labels: Sequence[int], *, within_class: bool) -> None:
        super().__init__()
        self.discriminator = head(width, hidden, len(labels))
        classes = torch.tensor(labels) * within_class
        self.register_buffer("rivals", classes[:, None] == classes)

    def forward(self, latent: Tensor, speakers: Tensor, strength: float | Tensor) -> Tensor:
        """Return the mean cross-entropy."""
        logits = self.discriminator(reverse_gradient(latent, strength)).float()
        logits = logits.masked_fill(~self.rivals[speakers], -torch.inf)
        return nn.functional.cross_entropy(logits, speakers, ignore_index=NOBODY)
