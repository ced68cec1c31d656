"""The search process: answers questions on the socket that is its standard input."""

import json
import socket
import sys
import warnings

from tunehub_engines.lifetime import die_with_parent
from tunehub_worker.search.hints import NoHints
from tunehub_worker.search.messages import Proposal, SearchState
from tunehub_worker.search.strategy import propose


def main() -> None:
    die_with_parent(int(sys.argv[1]))
    channel = socket.socket(fileno=0)
    for line in channel.makefile("r"):
        with warnings.catch_warnings(record=True, action="always", category=NoHints) as caught:
            state = SearchState.model_validate(json.loads(line)["positional"][0])
            candidates = propose(state)
        notes = {str(warning.message) for warning in caught if warning.category is NoHints}
        answer = {"result": Proposal(candidates=candidates, notes=sorted(notes)).model_dump()}
        channel.sendall(json.dumps(answer).encode() + b"\n")


if __name__ == "__main__":
    main()
