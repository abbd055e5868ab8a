"""Chats with a quantized language model. Each line of the standard input is a message."""

import argparse
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from transformers import AutoTokenizer

import qopt


def continue_text(state: qopt.State, seen: list[int], wanted: list[int]) -> Iterator[int]:
    """Yields the likeliest tokens after `wanted`. `seen` lists those that `state` holds."""
    # A chat template may rewrite the end of the last turn.
    shared = len(os.path.commonprefix([seen, wanted[:-1]]))
    state.truncate(shared)
    del seen[shared:]
    tokens = wanted[shared:]
    while True:
        logits = state(input_ids=[tokens])["logits"]
        seen += tokens
        tokens = [int(logits[0, -1].argmax())]
        yield tokens[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="what qopt-quantize wrote")
    parser.add_argument("--tokenizer", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--max-tokens", type=int, default=200, help="in one answer")
    given = parser.parse_args()
    tokenizer = AutoTokenizer.from_pretrained(given.tokenizer)
    state = qopt.load(given.model).compile().new_state()
    messages: list[dict[str, str]] = []
    seen: list[int] = []
    for line in sys.stdin:
        messages.append({"role": "user", "content": line.strip()})
        prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
        answer: list[int] = []
        shown = 0
        for token in continue_text(state, seen, prompt):
            if token == tokenizer.eos_token_id or len(answer) == given.max_tokens:
                break
            answer.append(token)
            # A character can span several tokens.
            text = tokenizer.decode(answer).rstrip("\N{REPLACEMENT CHARACTER}")
            print(text[shown:], end="", flush=True)
            shown = len(text)
        print()
        messages.append({"role": "assistant", "content": tokenizer.decode(answer)})


if __name__ == "__main__":
    main()
