import json
import sys

flag, prompt, options, context = sys.argv[1:]
print(prompt.upper(), flag, json.loads(context)["vars"].get("user", ""))
