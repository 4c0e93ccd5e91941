"""Writes the synthetic tables of docs/guide.md.

    python shop_tables.py FOLDER [NEW_CUSTOMERS]

A customer leaves if they have many complaints, or order the faulty products, which no column marks.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

KNOWN, MOST, PRODUCTS, ORDERS_EACH = 1000, 2000, 40, 4

folder, count = Path(sys.argv[1]), KNOWN + int(sys.argv[2] if sys.argv[2:] else 0)
random = np.random.RandomState(0)
ordered, complaints = random.randint(PRODUCTS, size=(MOST, ORDERS_EACH)), random.poisson(1, MOST)
leaves = complaints + 2 * (ordered % 8 == 0).sum(axis=1) + random.normal(0, 0.4, MOST) > 3.5
customers = pd.DataFrame(
    {
        "customer_id": [f"c{each:04}" for each in range(MOST)],
        "joined": pd.Timestamp("2022-01-01") + pd.to_timedelta(random.randint(900, size=MOST), "D"),
        "plan": random.choice(["basic", "plus", "family"], MOST),
        "complaints": complaints,
        "left": np.where(np.arange(MOST) < KNOWN, np.where(leaves, "yes", "no"), ""),
    }
)[:count]
products = pd.DataFrame({"product_id": [f"p{each:02}" for each in range(PRODUCTS)]})
products["price"] = random.randint(500, 9000, PRODUCTS) / 100
orders = {
    "customer_id": customers["customer_id"].repeat(ORDERS_EACH).to_numpy(),
    "product_id": products["product_id"].to_numpy()[ordered[:count].ravel()],
}

folder.mkdir(exist_ok=True)
for name, table in {"customers": customers, "products": products, "orders": pd.DataFrame(orders)}.items():
    table.to_csv(folder / f"{name}.csv", index=False)
