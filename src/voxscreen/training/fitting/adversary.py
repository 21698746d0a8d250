"""The domain discriminator, behind gradient reversal (Eq. 9 to 12)."""

import numpy as np
import torch
from torch import Tensor, nn

from voxscreen.models.network import head

NOBODY = -1
"""The visit of a row that only fills a batch."""


def reverse_gradient(values: Tensor, strength: float | Tensor) -> Tensor:
    """The identity, whose gradient is multiplied by `-strength`."""
    return values.detach() - strength * (values - values.detach())


class Adversary(nn.Module):
    """Guesses the domain that a segment is from: its speaker, as in the paper, or its site or interviewer.

    A speaker's identity gives away the label, so hiding it from the plain discriminator also hides depression.
    The guess is therefore only among the domains of one class, and the two losses stop fighting.
    """

    targets: Tensor
    rivals: Tensor

    def __init__(self, width: int, hidden: int, domains: np.ndarray, classes: np.ndarray) -> None:
        """Both arrays have a number for each visit. A domain below 0 is unknown. The paper has a single class."""
        super().__init__()
        pairs, targets = np.unique(np.column_stack([domains, classes]), axis=0, return_inverse=True)
        self.discriminator = head(width, hidden, len(pairs))
        self.register_buffer("targets", torch.tensor([*np.where(domains < 0, NOBODY, targets).tolist(), NOBODY]))
        self.register_buffer("rivals", torch.from_numpy(pairs[:, 1:] == pairs[:, 1]))

    def forward(self, latent: Tensor, visits: Tensor, strength: float | Tensor) -> Tensor:
        """Return the mean cross-entropy."""
        targets = self.targets[visits]
        logits = self.discriminator(reverse_gradient(latent, strength)).float()
        logits = logits.masked_fill(~self.rivals[targets], -torch.inf)
        total = nn.functional.cross_entropy(logits, targets, ignore_index=NOBODY, reduction="sum")
        return total / (targets != NOBODY).sum().clamp(min=1)
