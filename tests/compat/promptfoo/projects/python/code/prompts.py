def short(context):
    return f"Explain {context['vars']['topic']}."


def conversation(context):
    return [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Why {{topic}}?"},
    ]
