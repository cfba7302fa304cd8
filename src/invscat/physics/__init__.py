"""The forward problem, E = E_inc + G(χE), for TM, TE and 3D.

SI units and time factor exp(-iωt), so loss has Im ε > 0. The contrast is χ = ε / ε_background - 1
and the current is w = χE. Axes: B scene, F frequency, T transmitter, R receiver, S any source,
C field component (z in TM; x, y in TE; x, y, z in 3D), and the cells as [(z,) y, x].
"""
