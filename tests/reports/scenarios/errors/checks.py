def in_stock(answer):
    if answer != "boots":
        raise ConnectionError("the stock service is down")
    return True
