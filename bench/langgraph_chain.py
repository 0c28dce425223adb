"""Runs a chain of nodes that do nothing. It takes how many, how often, and `sqlite` or `memory`."""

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


nodes, runs, store = sys.argv[1:]
graph = StateGraph(State)
graph.add_sequence([(f"n{number}", idle) for number in range(int(nodes))])
graph.add_edge(START, "n0")
with tempfile.TemporaryDirectory() as folder, SqliteSaver.from_conn_string(f"{folder}/db") as saver:
    chain = graph.compile(checkpointer=saver if store == "sqlite" else InMemorySaver())
    for run in range(int(runs)):
        chain.invoke({"text": "ok"}, {"configurable": {"thread_id": str(run)}}, durability="sync")
