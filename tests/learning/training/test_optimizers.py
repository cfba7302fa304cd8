import pytest
import torch

from invscat.learning.training.optimizers import Muon, orthogonalize_matrices


@pytest.mark.parametrize("shape", [(6, 40), (40, 6)])
def test_orthogonalization_keeps_the_singular_vectors_and_equalizes_the_values(shape):
    generator = torch.Generator().manual_seed(0)
    matrices = torch.randn(2, *shape, generator=generator) * torch.tensor([1e-3, 50.0])[:, None, None]
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    diagonalized = left.mT @ orthogonalize_matrices(matrices) @ right.mT
    singular_values = diagonalized.diagonal(dim1=1, dim2=2)
    assert (diagonalized - singular_values.diag_embed()).abs().max() < 1e-4
    assert 0.65 < singular_values.min() <= singular_values.max() < 1.2


def test_muon_takes_the_steps_of_the_pytorch_implementation():
    generator = torch.Generator().manual_seed(0)
    shapes = [(8, 24), (8, 24), (20, 6)]
    matrices, reference_matrices = (
        [torch.zeros(shape, requires_grad=True) for shape in shapes] for _ in range(2)
    )
    optimizer = Muon(matrices)
    optimizer.param_groups[0]["lr"] = 0.1
    reference = torch.optim.Muon(
        reference_matrices, lr=0.1, weight_decay=0.02, momentum=0.9, adjust_lr_fn="match_rms_adamw"
    )
    for _ in range(3):
        for matrix, reference_matrix in zip(matrices, reference_matrices, strict=True):
            matrix.grad = torch.randn(matrix.shape, generator=generator)
            reference_matrix.grad = matrix.grad.clone()
        optimizer.step()
        reference.step()
    for matrix, reference_matrix in zip(matrices, reference_matrices, strict=True):
        # The reference iterates in bfloat16.
        assert (matrix - reference_matrix).norm() < 0.05 * reference_matrix.norm()
