"""A shoe shop's support bot. Your own function would call a model; this one needs no key."""

import re

# The first topic with a matching keyword gives the answer.
TOPICS = [
    (["person", "human"], "I am handing you over to a colleague, who will reply within an hour."),
    (["refund", "money"], "Refunds reach your card within 5 working days."),
    (["return", "exchange"], "You can return or exchange unworn shoes within 30 days."),
    (["ship", "shipping", "delivery"], "Shipping costs $4.90 and takes 2 to 4 days."),
    (["size", "fit"], "Our shoes run small, so order half a size up."),
    (["membership", "club"], "Club membership is free and gives you 10% off."),
    (["data", "privacy"], "We never sell your data. You can delete it under Account."),
]
UNKNOWN = "Sorry, I don't know. Ask for a person and I will hand you over."


def v1(question: str) -> str:
    """Matches whole words."""
    words = re.findall(r"\w+", question.lower())
    for keywords, answer in TOPICS:
        if any(keyword in words for keyword in keywords):
            return answer
    return UNKNOWN


def v2(question: str) -> str:
    """Matches parts of words too, so that "returning" counts as "return". What could go wrong?"""
    for keywords, answer in TOPICS:
        if any(keyword in question.lower() for keyword in keywords):
            return answer
    return UNKNOWN
