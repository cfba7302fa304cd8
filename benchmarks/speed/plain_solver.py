"""The baseline: unpreconditioned BiCGSTAB with zero-padded FFTs on the whole grid."""

import torch


class PlainSolver:
    """Solves E = E_inc + G(χE) with a wave's own kernel, so that only the method differs."""

    def __init__(self, wave):
        self.wave, self.shape = wave, wave.grid.shape
        self.axes = tuple(range(-len(self.shape), 0))
        self.padded = [2 * n for n in self.shape]
        self.incident = wave.transmitters.on_cells()
        self.receivers = wave.coupling * wave.receivers.on_cells().flatten(1)
        self.spectra = torch.fft.fftn(self._kernel(), dim=self.axes)
        self.applications = 0

    def _kernel(self):
        """Read the kernel off the response to a unit current at the centre of a doubled grid."""
        green, components = self.wave.green, self.incident.shape[1]
        doubled = type(green)(green.kernel, green.wavenumber, green.spacing, self.padded, green.backend)
        impulses = self.incident.new_zeros((components, components, *self.padded))
        impulses[:, :, *self.shape] = torch.eye(components)
        return torch.fft.ifftshift(doubled(impulses), dim=self.axes)

    def _apply(self, contrast, field):
        self.applications += 1
        spectrum = torch.fft.fftn(contrast * field, s=self.padded, dim=self.axes)
        product = spectrum[:, :1] * self.spectra[0]
        for j in range(1, len(self.spectra)):
            product.addcmul_(spectrum[:, j : j + 1], self.spectra[j])
        return field - torch.fft.ifftn(product, dim=self.axes)[..., *map(slice, self.shape)]

    def scatter(self, contrast, tolerance):
        def dot(a, b):
            return (a.conj() * b).sum(dim=tuple(range(1, a.ndim)), keepdim=True)

        self.applications = 0
        field = self.incident
        shadow = direction = residual = field - self._apply(contrast, field)
        goal, rho = tolerance**2 * dot(field, field).real, dot(shadow, residual)
        while (dot(residual, residual).real > goal).any():
            image = self._apply(contrast, direction)
            alpha = rho / dot(shadow, image)
            half = residual - alpha * image
            smoothed = self._apply(contrast, half)
            omega = dot(smoothed, half) / dot(smoothed, smoothed)
            field, residual = field + alpha * direction + omega * half, half - omega * smoothed
            before, rho = rho, dot(shadow, residual)
            direction = residual + rho / before * alpha / omega * (direction - omega * image)
        return (contrast * field).flatten(1) @ self.receivers.T
