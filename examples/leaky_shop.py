"""A small shop whose page cache never forgets. Try `devheap run examples/leaky_shop.py`."""

import json

PAGE_CACHE = {}


class Order:
    def __init__(self, number):
        self.number = number
        self.items = [f"item-{number}-{position}" for position in range(6)]


def render(order):
    receipt = json.dumps({"order": order.number, "items": order.items})
    return f"<html><body><pre>{receipt * 12}</pre></body></html>"


def handle(number):
    order = Order(number)
    # The leak: no key is ever asked for twice, and none is ever removed.
    PAGE_CACHE[f"/orders/{number}"] = order, render(order)


def main():
    for number in range(40_000):
        handle(number)
    print(f"served {len(PAGE_CACHE):,} orders")


if __name__ == "__main__":
    main()
