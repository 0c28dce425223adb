"""A Chat Completions server on the loopback that waits a second a turn. It prints its port."""

import asyncio
import json


def reply_to(body: bytes) -> bytes:
    """An agent's first turn writes its output, and calls 32 helpers if it has any."""
    request = json.loads(body)
    calls: list[tuple[str, object]] = []
    if len(request["messages"]) == 2:
        calls.append(("write", {"path": "$OUTPUT", "content": "ok"}))
        if any(tool["function"]["name"] == "subflow" for tool in request["tools"]):
            calls.append(("subflow", {"calls": [{"flow": "leaf", "input": "go"}] * 32}))
    tool_calls = [
        {"index": at, "id": f"c{at}", "function": {"name": name, "arguments": json.dumps(given)}}
        for at, (name, given) in enumerate(calls)
    ]
    delta = {"tool_calls": tool_calls} if calls else {"content": "done"}
    choice = {"delta": delta, "finish_reason": "tool_calls" if calls else "stop"}
    return f"data: {json.dumps({'choices': [choice]})}\n\ndata: [DONE]\n\n".encode()


async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        while head := (await reader.readuntil(b"\r\n\r\n")).lower():
            length = int(head.split(b"content-length:")[1].split(b"\r\n")[0])
            reply = reply_to(await reader.readexactly(length))
            await asyncio.sleep(1)
            writer.write(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n")
            writer.write(b"content-length: %d\r\n\r\n%b" % (len(reply), reply))
    except (asyncio.IncompleteReadError, ConnectionError):
        writer.close()


async def serve() -> None:
    server = await asyncio.start_server(converse, "127.0.0.1", 0, backlog=4096)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


asyncio.run(serve())
