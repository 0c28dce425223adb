"""Runs a chain of 20 nodes that do nothing. It takes how often, and `sqlite` or `memory`."""

import sys
import tempfile
from typing import TypedDict

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph


class State(TypedDict):
    text: str


def idle(state: State) -> State:
    return state


graph = StateGraph(State)
graph.add_sequence([(f"n{number}", idle) for number in range(20)])
graph.add_edge(START, "n0")
with tempfile.TemporaryDirectory() as folder, SqliteSaver.from_conn_string(f"{folder}/db") as saver:
    chain = graph.compile(checkpointer=saver if sys.argv[2] == "sqlite" else InMemorySaver())
    for run in range(int(sys.argv[1])):
        chain.invoke({"text": "ok"}, {"configurable": {"thread_id": str(run)}}, durability="sync")
