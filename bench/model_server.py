"""A model server on the loopback, for the model in its argument. It prints its port."""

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


async def instant(request: bytes) -> list[Call]:
    has_written = len(json.loads(request)["messages"]) > 2
    return [] if has_written else [("write", {"path": "$OUTPUT", "content": "Done."})]


async def patient(request: bytes) -> list[Call]:
    await asyncio.sleep(0.5)
    return await instant(request)


async def coder(body: bytes) -> list[Call]:
    """Runs the command that the task names in each of 20 turns, in either client's shell tool."""
    request = json.loads(body)
    results = [it["output"] for it in request["input"] if it.get("type") == "function_call_output"]
    task = re.search(r"Run `(.*?)`, which prints `(.*?)`", json.dumps(request))
    if not task or any(task[2] not in str(result) for result in results[:20]):
        raise SystemExit(f"A command has failed: {results[-1:]}")
    is_lockgate = any(tool.get("name") == "bash" for tool in request["tools"])
    if len(results) < 20:
        return [
            ("bash", {"command": task[1]}) if is_lockgate else ("exec_command", {"cmd": task[1]})
        ]
    is_done = len(results) > 20 or not is_lockgate
    return [] if is_done else [("write", {"path": "$OUTPUT", "content": "ok"})]


def responses_stream_of(calls: list[Call]) -> bytes:
    text = {"type": "output_text", "text": "done"}
    items: list[dict[str, object]] = [
        {
            "type": "function_call",
            "call_id": f"c{time.time_ns()}",
            "name": name,
            "arguments": json.dumps(given),
        }
        for name, given in calls
    ] or [{"type": "message", "role": "assistant", "content": [text]}]
    events: list[dict[str, object]] = [
        *({"type": "response.output_item.done", "output_index": 0, "item": item} for item in items),
        {
            "type": "response.completed",
            "response": {"id": "r", "status": "completed", "output": items},
        },
    ]
    return "".join(f"event: {it['type']}\ndata: {json.dumps(it)}\n\n" for it in events).encode()


def chat_stream_of(calls: list[Call]) -> bytes:
    tool_calls = [
        {"index": at, "id": f"c{at}", "function": {"name": name, "arguments": json.dumps(given)}}
        for at, (name, given) in enumerate(calls)
    ]
    delta = {"tool_calls": tool_calls} if calls else {"content": "done"}
    choice = {"delta": delta, "finish_reason": "tool_calls" if calls else "stop"}
    return f"data: {json.dumps({'choices': [choice]})}\n\ndata: [DONE]\n\n".encode()


async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    models = (crowd, rationed, talker, coder, instant, patient)
    model = {model.__name__: model for model in models}[sys.argv[1]]
    stream_of = responses_stream_of if model is coder else chat_stream_of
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
