"""Rules in place of a model, behind OpenAI's API, so that the example needs no key."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PORT = 8157  # Fixed, since a reply is replayed only for the same address.


def decide(messages):
    policy, question, *later = (message["content"] for message in messages)
    order, results = re.search(r"A\d+", question)[0], later[1::2]
    allowed = results == ["delivered"] or "only delivered" not in policy
    if not results or (len(results) == 1 and "refund" in question and allowed):
        tool = "refund" if results else "look_up_order"
        function = {"name": tool, "arguments": json.dumps({"order_id": order})}
        call = {"id": f"call_{len(results)}", "type": "function", "function": function}
        return {"role": "assistant", "content": None, "tool_calls": [call]}
    return {"role": "assistant", "content": f"Your order {order} is {results[-1]}."}


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        sent = self.rfile.read(int(self.headers["content-length"]))
        message = decide(json.loads(sent)["messages"])
        reply = {
            "model": "stand-in",
            "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": len(sent) // 4, "completion_tokens": 20},
        }
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    allow_reuse_port = True  # Each of the app's processes starts one.


def start():
    threading.Thread(target=Server(("127.0.0.1", PORT), Model).serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{PORT}/v1"
