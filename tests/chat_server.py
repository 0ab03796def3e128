"""A scripted chat model behind a real OpenAI-compatible endpoint on loopback."""

import json
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def serving(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextmanager
def scripted_chat(script, requests):
    """Each step is a reply's text, a whole message, an error in a 200, an HTTP status or seconds to hang.

    It may be a function of the request that gives one of those. The last one repeats.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            step = script.pop(0) if len(script) > 1 else script[0]
            step = step(requests[-1]) if callable(step) else step
            time.sleep(step if isinstance(step, float) else 0)
            message = step if isinstance(step, dict) else {"role": "assistant", "content": str(step)}
            choice = {"index": 0, "finish_reason": "stop", "message": message}
            usage = {"prompt_tokens": 90, "completion_tokens": 10, "total_tokens": 100}
            reply = {
                "id": "1",
                "object": "chat.completion",
                "created": 1,
                "model": "m",
                "choices": [choice],
                "usage": usage,
            }
            with suppress(OSError):
                self.send_response(step if isinstance(step, int) else 200)
                self.send_header("Content-Type", "application/json")
                self.send_header("Retry-After-Ms", "1")
                self.end_headers()
                self.wfile.write(json.dumps(step if "error" in message else reply).encode())

        def log_message(self, *_):
            pass

    with serving(Handler) as address:
        yield f"{address}/v1"
