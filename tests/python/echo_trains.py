"""The model of water-t2, written in NumPy from its description."""

import numpy as np

SINC = np.fromstring(
    "89.670666 86.811839 81.083584 73.458540 64.908618 56.172053 47.716629 39.802208 32.559025 "
    "26.047079 20.291850 15.301664 11.073207 7.590547 4.821781 2.716355 1.627720 0 0 0 0 0 0 0",
    sep=" ",
)


def train(excitation, refocusing, t1, t2, spacing, echoes):
    e, a, t2 = np.broadcast_arrays(np.radians(excitation), np.radians(refocusing), t2)
    p, m, z = np.zeros((3, 2 * echoes + 1, *e.shape))
    p[0] = m[0] = np.sin(e)
    c, s, found = np.cos(a / 2) ** 2, np.sin(a / 2) ** 2, []
    for half in range(2 * echoes):
        p, m = (np.roll(v, by, 0) * np.exp(-spacing / 2 / t2) for v, by in ((p, 1), (m, -1)))
        m[-1], p[0], z = 0, m[0], z * np.exp(-spacing / 2 / t1)
        if half % 2:
            found.append(m[0].copy())
        else:
            turned = np.sin(a) * (m - p) / 2 + np.cos(a) * z
            p, m, z = c * p + s * m + np.sin(a) * z, s * p + c * m - np.sin(a) * z, turned
    return np.stack(found, -1)


def signal(t1, t2, b1, spacing=10, echoes=17, profiles=(SINC, 2 * SINC)):
    t2, b1 = (np.asarray(value)[..., None] for value in (t2, b1))
    return train(b1 * profiles[0], b1 * profiles[1], t1, t2, spacing, echoes).mean(axis=-2)


def mixture(t2, b1, ff, fat_t2=151, **sequence):
    ff = np.asarray(ff)[..., None]
    return (1 - ff) * signal(1400, t2, b1, **sequence) + ff * signal(365, fat_t2, b1, **sequence)
