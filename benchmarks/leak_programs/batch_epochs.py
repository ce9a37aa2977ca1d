"""Each of three epochs shuffles a table, gathers its losses and drops them."""

import random

TABLE = [(number, f"{number:080}") for number in range(30_000)]

for _ in range(3):
    losses = []
    for number, text in random.sample(TABLE, len(TABLE)):
        losses.append({"id": number, "loss": len(text * 20) / 7})
    sorted(losses, key=lambda loss: loss["loss"])
