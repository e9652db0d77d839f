"""A page that shows the latest frame with its poses, to this computer alone."""

import contextlib
import json
import secrets
import threading
import time
from collections import deque
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer
from typing import Any, Self

import cv2
import numpy as np

from bcn.body.geometry import Axes
from bcn.core.errors import InputError
from bcn.prediction.annotate import annotate
from bcn.prediction.pose import Pose

PAGE = Path(__file__).with_name("live.html")
LOOPBACK = "127.0.0.1"
WAIT_S, RATE_FRAMES = 1.0, 20
# The page loads nothing from elsewhere, and no other page may frame it.
POLICY = (
    "default-src 'none'; connect-src 'self'; script-src 'unsafe-inline'; "
    "style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'"
)


class _LoopbackServer(ThreadingTCPServer):
    """`ThreadingHTTPServer` without its reverse DNS lookup, which can block for 30 s on macOS."""

    allow_reuse_address = daemon_threads = True


class LivePage:
    """Use as `with LivePage(axes) as page: page.show(image, poses)`.

    The browser asks for each picture after it has shown the last, so none queue up.

    Attributes:
        address: It holds a secret, since other users and other pages can reach loopback too.
    """

    def __init__(self, axes: Axes, port: int = 0) -> None:
        self._axes, self._news = axes, threading.Condition()
        self._latest: tuple[np.ndarray, list[Pose]] | None = None
        self._shown_s: deque[float] = deque(maxlen=RATE_FRAMES)
        self._secret = secrets.token_urlsafe(16)
        try:
            self._server = _LoopbackServer((LOOPBACK, port), self._handler())
        except (OSError, OverflowError) as error:
            reason = error.strerror if isinstance(error, OSError) else "ports are from 0 to 65535"
            raise InputError(f"Port {port} cannot be used: {reason}. Leave out --port.") from error
        self.address = f"http://{LOOPBACK}:{self._server.server_address[1]}/{self._secret}/"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=[0.1], daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def show(self, image: np.ndarray, poses: list[Pose]) -> None:
        with self._news:
            self._latest = image, poses
            self._shown_s.append(time.perf_counter())
            self._news.notify_all()

    def _picture_after(self, frame: str) -> tuple[bytes, dict[str, Any] | None]:
        """A JPEG of any other frame, with its facts; empty if none comes soon."""
        with self._news:
            latest = self._news.wait_for(
                lambda: self._latest and str(self._latest[1][0].frame) != frame and self._latest,
                WAIT_S,
            )
            rate = (len(self._shown_s) - 1) / (np.ptp(self._shown_s or [0]) or 1)
        if not latest:
            return b"", None
        image, poses = latest
        bgr = cv2.cvtColor(annotate(image, poses, self._axes), cv2.COLOR_RGB2BGR)
        people = [pose.person for pose in poses if pose.person_found]
        facts = {"frame": poses[0].frame, "time_s": poses[0].time_s, "people": people, "fps": rate}
        return cv2.imencode(".jpg", bgr)[1].tobytes(), facts

    def _handler(self) -> type[BaseHTTPRequestHandler]:
        page = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                secret, _, name = self.path.removeprefix("/").partition("/")
                with contextlib.suppress(ConnectionError):  # the tab was closed
                    if not secrets.compare_digest(secret.encode(), page._secret.encode()):
                        self.send_error(HTTPStatus.NOT_FOUND, "Use the address that bcn printed")
                    elif not name.startswith("after/"):
                        self._send("text/html; charset=utf-8", PAGE.read_bytes())
                    else:
                        self._send("image/jpeg", *page._picture_after(name.removeprefix("after/")))

            def _send(self, kind: str, body: bytes, facts: dict[str, Any] | None = None) -> None:
                self.send_response(HTTPStatus.OK if body else HTTPStatus.NO_CONTENT)
                self.send_header("Content-Type", kind)
                self.send_header("Cache-Control", "no-store")
                self.send_header("Content-Security-Policy", POLICY)
                self.send_header("Facts", json.dumps(facts))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *message: object) -> None:
                pass

        return Handler
