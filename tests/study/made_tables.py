"""Honest and oversampled tables, and what is found in them: python -m tests.study.made_tables"""

import numpy as np

from depool_ray.study.made_rows import made_rows


def low_rank(draw, rows, columns, rank):
    return draw.normal(size=(rows, rank)) @ draw.normal(size=(rank, columns))


HONEST = {
    "normal": lambda draw, shape: draw.normal(size=shape),
    "rounded": lambda draw, shape: draw.normal(size=shape).round(1),
    "counts": lambda draw, shape: draw.poisson(8, shape),
    "rank 1": lambda draw, shape: low_rank(draw, *shape, 1),
    "rank 2": lambda draw, shape: low_rank(draw, *shape, 2),
    "rank 3, rounded": lambda draw, shape: low_rank(draw, *shape, 3).round(2),
    "rank 8": lambda draw, shape: low_rank(draw, *shape, 8),
    "a curve": lambda draw, shape: np.sin(low_rank(draw, *shape, 1) + draw.normal(size=shape[1])),
    "skewed": lambda draw, shape: draw.lognormal(0, 2, shape),
    "outliers": lambda draw, shape: draw.normal(size=shape) / draw.normal(size=(shape[0], 1)),
    "zeros": lambda draw, shape: draw.lognormal(size=shape) * (draw.random(shape) < 0.6),
    "gaps": lambda draw, shape: np.where(draw.random(shape) < 0.2, np.nan, draw.normal(size=shape)),
    "six sites": lambda draw, shape: (
        draw.normal(size=shape) + draw.normal(0, 8, (6, shape[1]))[np.arange(shape[0]) % 6]
    ),
}


def blends(draw, rows, gaps, neighbours=5):
    made = []
    for row, gap in zip(np.tile(rows, (4, 1)), gaps, strict=True):
        near = np.argsort(np.linalg.norm(rows - row, axis=1))[1 : neighbours + 1]
        made.append(row + gap * (rows[draw.choice(near)] - row))
    return np.array(made)


# Each makes 48 rows from 12.
OVERSAMPLERS = {
    "SMOTE": lambda draw, rows: blends(draw, rows, draw.random(48)),
    "mixup": lambda draw, rows: blends(draw, rows, draw.random(48), neighbours=11),
    "outwards": lambda draw, rows: blends(draw, rows, -draw.random(48) / 2),
    "by column": lambda draw, rows: blends(draw, rows, draw.random((48, rows.shape[1]))),
    "noise": lambda draw, rows: draw.normal(np.tile(rows, (4, 1)), 0.05),
}


def oversampled(name, columns, seed=0):
    draw = np.random.default_rng(seed)
    real = draw.normal(size=(72, columns))
    return np.vstack([real, OVERSAMPLERS[name](draw, real[:12])])


def found(table):
    return made_rows(table.astype(np.float32), np.arange(len(table)))


def false_alarms(name, seeds, sizes=(20, 60, 200)):
    shapes = [(rows, columns) for rows in sizes for columns in (2, 3, 6, 40)]
    draws = [(np.random.default_rng([seed, *shape]), shape) for shape in shapes for seed in seeds]
    return [bool(found(HONEST[name](draw, shape))) for draw, shape in draws]


if __name__ == "__main__":
    for name in HONEST:
        alarms = false_alarms(name, range(100, 110))
        print(f"{name}: {sum(alarms)} of {len(alarms)} honest tables are named")
    for name in OVERSAMPLERS:
        for decimals in (6, 2):
            tables = {size: oversampled(name, size).round(decimals) for size in (2, 3, 5, 10, 40)}
            counts = {size: len(found(table)) for size, table in tables.items()}
            print(f"{name}, {decimals} decimals: rows found by number of columns: {counts}")
