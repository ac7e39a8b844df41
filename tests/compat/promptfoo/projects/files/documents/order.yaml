order: 17
price: 2.0
gift: No
