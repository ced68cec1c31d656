"""The search process: answers questions on the socket that is its standard input."""

import json
import socket
import sys

from tunehub_engines.lifetime import die_with_parent
from tunehub_worker.search.messages import Question
from tunehub_worker.search.strategy import propose


def main() -> None:
    die_with_parent(int(sys.argv[1]))
    channel = socket.socket(fileno=0)
    for line in channel.makefile("r"):
        candidates = propose(Question.model_validate(json.loads(line)["positional"][0]))
        answer = {"result": [candidate.model_dump() for candidate in candidates]}
        channel.sendall(json.dumps(answer).encode() + b"\n")


if __name__ == "__main__":
    main()
