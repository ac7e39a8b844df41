"""Two searches over the help articles. Each returns ids, the best first."""

import re

ARTICLES = {
    "password": ("Reset your password", "If you forgot it or cannot log in, we email a link."),
    "two-step": ("Two-step verification", "With a lost phone, log in with a backup code."),
    "invoices": ("Download invoices", "Each payment has a receipt that shows the tax."),
    "cards": ("Change your card", "When a payment fails, we try again after three days."),
    "cancel": ("Cancel a subscription", "You can stop paying at the end of any month."),
    "refunds": ("Refunds", "You get your money back within thirty days of a payment."),
    "export": ("Export your data", "Download all notes as one archive."),
    "delete": ("Delete your account", "This removes all notes and data for good."),
}


def words(text):
    return {word for word in re.findall(r"\w+", text.lower()) if len(word) > 2}


def ranked(question, texts):
    shared = {name: len(words(question) & words(text)) for name, text in texts.items()}
    return sorted(filter(shared.get, shared), key=shared.get, reverse=True)


def titles(prompt):
    return ranked(prompt, {name: title for name, (title, _) in ARTICLES.items()})


def full_text(prompt):
    return ranked(prompt, {name: " ".join(parts) for name, parts in ARTICLES.items()})
