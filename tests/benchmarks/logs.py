"""How `import logs` grows with its chats: python -m tests.benchmarks.logs"""

import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from tabulate import tabulate

from tests.support.project import COMMAND

SIZES = (10_000, 100_000)
SYSTEM = "You are the support agent of a shop. Be brief, and never promise a refund. " * 8
TEXT = "my parcel is late broken missing and I want a refund an exchange to know why today please"


def chat(number, chance):
    """Two turns and a tool call, with an email in each and a phone number in every tenth."""

    def words(count):
        return " ".join(chance.choices(TEXT.split(), k=count))

    order = {"order": f"A{number}", "email": f"user{number}@example.com", "placed": "2031-04-05"}
    call = {"id": "c", "function": {"name": "track", "arguments": json.dumps(order)}}
    phone = " Call +1 415 555 0132." * (number % 10 == 0)
    messages = [
        {"role": "system", "content": SYSTEM},
        {"role": "user", "content": f"Order A{number}: {words(20)}"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": json.dumps(order | {"state": "sent"})},
        {"role": "assistant", "content": words(40)},
        {"role": "user", "content": words(15) + phone},
        {"role": "assistant", "content": words(40)},
    ]
    return json.dumps({"model": "m", "messages": messages}) + "\n"


def measured(log, *options):
    """CPU seconds, and the peak of memory in MB."""
    output = log.with_name("cases.jsonl")
    command = [COMMAND, "import", "logs", log, "-o", output, "--force", *options]
    _, status, used = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    assert status == 0
    return used.ru_utime + used.ru_stime, used.ru_maxrss >> (20 if sys.platform == "darwin" else 10)


def main():
    rows, chance = [], random.Random(1)
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "chats.jsonl")
        for size in SIZES:
            with log.open("w", encoding="utf-8") as file:
                file.writelines(chat(number, chance) for number in range(size))
            for options in ((), ("--sample", "200")):
                seconds, peak = measured(log, *options)
                rows.append([size, log.stat().st_size >> 20, " ".join(options), seconds, peak])
    print(tabulate(rows, ["chats", "MB", "options", "CPU seconds", "peak MB"], floatfmt=".1f"))


if __name__ == "__main__":
    main()
