"""A Chat Completions server on the loopback, for the model in its argument. It prints its port."""

import asyncio
import json
import re
import sys
import time

Call = tuple[str, object]
# The size of each request of the talker's present conversation.
received: list[int] = []
REQUESTS_A_SECOND = 5
# When the rationed model took each of its last requests.
taken: list[float] = []


class RateLimitError(Exception):
    """The request is one too many."""


async def rationed(body: bytes) -> list[Call]:
    """Takes five requests in any second, and names no wait. An agent's first turn writes."""
    if len(taken) >= REQUESTS_A_SECOND and time.monotonic() - taken[-REQUESTS_A_SECOND] < 1:
        raise RateLimitError
    taken.append(time.monotonic())
    is_first = len(json.loads(body)["messages"]) == 2
    return [("write", {"path": "$OUTPUT", "content": "ok"})] if is_first else []


async def crowd(body: bytes) -> list[Call]:
    """Waits a second. An agent's first turn writes its output, and a lead's calls 32 helpers."""
    calls: list[Call] = []
    if len(json.loads(body)["messages"]) == 2:
        calls.append(("write", {"path": "$OUTPUT", "content": "ok"}))
        if b"Call your helpers" in body:
            calls.append(("subflow", {"calls": [{"flow": "leaf", "input": "go"}] * 32}))
    await asyncio.sleep(1)
    return calls


async def talker(body: bytes) -> list[Call]:
    """Writes 1,000 bytes in each turn but the last, after which it prints what it was sent."""
    received.append(len(body))
    wanted = re.search(rb"Take (\d+) turns", body)
    if wanted and len(received) < int(wanted[1]):
        return [("write", {"path": "$OUTPUT", "content": "word " * 200})]
    print(sum(received), flush=True)
    received.clear()
    return []


def stream_of(calls: list[Call]) -> bytes:
    tool_calls = [
        {"index": at, "id": f"c{at}", "function": {"name": name, "arguments": json.dumps(given)}}
        for at, (name, given) in enumerate(calls)
    ]
    delta = {"tool_calls": tool_calls} if calls else {"content": "done"}
    choice = {"delta": delta, "finish_reason": "tool_calls" if calls else "stop"}
    return f"data: {json.dumps({'choices': [choice]})}\n\ndata: [DONE]\n\n".encode()


async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    model = {"crowd": crowd, "rationed": rationed, "talker": talker}[sys.argv[1]]
    try:
        while head := (await reader.readuntil(b"\r\n\r\n")).lower():
            length = int(head.split(b"content-length:")[1].split(b"\r\n")[0])
            try:
                reply = stream_of(await model(await reader.readexactly(length)))
                head = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n"
            except RateLimitError:
                reply = b'{"error": {"message": "Rate limit exceeded"}}'
                head = b"HTTP/1.1 429 Too Many Requests\r\ncontent-type: application/json\r\n"
            writer.write(head + b"content-length: %d\r\n\r\n%b" % (len(reply), reply))
    except (asyncio.IncompleteReadError, ConnectionError):
        writer.close()


async def serve() -> None:
    server = await asyncio.start_server(converse, "127.0.0.1", 0, backlog=4096)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


asyncio.run(serve())
