"""The tools. evalrun calls them with the arguments that the agent gave."""

ORDERS = {
    "A100": {"status": "delivered", "total": 89},
    "A200": {"status": "in transit", "total": 120},
}


def look_up_order(order_id: str) -> dict:
    return ORDERS.get(order_id, {"status": "unknown"})
