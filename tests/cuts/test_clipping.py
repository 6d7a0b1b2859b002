"""Gemini CLI clips its own old results. Each is stored first, and then gets a link and keeps its place in a cut."""

import base64
import json
import re
from pathlib import Path

import pytest

from ctxd.agents.gemini.clipping import DROPPED_FILE
from tests.cuts.loop import source
from tests.samples import log_of

PICTURE = b"\x89PNG" * 900
INLINE = {"inlineData": {"mimeType": "image/png", "data": base64.b64encode(PICTURE).decode()}}


def collapsed(text):
    notice = f"... [Tool output collapsed from previous turn: {len(text) - 2048} bytes omitted to conserve memory] ..."
    return f"{text[:2048]}\n{notice}"


def masked(text):
    ends = f"{text[:250]}\n... [TRUNCATED] ...\n{text[-250:]}"
    return f"<tool_output_masked>\n{ends}\n\nOutput too large. Full output available at: /tmp/x\n</tool_output_masked>"


class Chat:
    def __init__(self, ctxd, window=10**6, session="s"):
        self.ctxd, self.window, self.session = ctxd, window, session
        self.contents, self.replies, self.cuts = [{"role": "user", "parts": [{"text": "Review it."}]}], [], 0

    def step(self, *outputs, tool="read_file", **more):
        named = [{"id": f"call_{len(self.replies) + at}", "name": tool} for at in range(len(outputs))]
        replies = [{**name, "response": {"output": text}} for name, text in zip(named, outputs, strict=True)]
        replies[0] |= more
        self.replies += replies
        self.contents += [
            {"role": "model", "parts": [{"functionCall": {**name, "args": {"path": name["id"]}}} for name in named]},
            {"role": "user", "parts": [{"functionResponse": reply} for reply in replies]},
        ]
        return self.outputs()

    def read(self, count):
        return [self.step(source(f"m{len(self.replies)}", 100)) for _ in range(count)][-1]

    def clip(self, how, count):
        for reply in self.replies[:count]:
            reply.pop("parts", None)
            if len(reply["response"]["output"]) > 2048:
                reply["response"]["output"] = how(reply["response"]["output"])

    def outputs(self):
        self.sent, told = self.ctxd.fit(self.session, self.window, {"contents": self.contents})
        self.cuts += sum(each.get("signal") == "cut" for each in told)
        parts = [part for content in self.sent["contents"] for part in content["parts"]]
        return [part["functionResponse"]["response"]["output"] for part in parts if "functionResponse" in part]

    def follow(self, text):
        return Path(self.ctxd.config.store.dir, "originals", re.search(r"ctxd get (\w{20})", text)[1]).read_bytes()


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("how", [collapsed, masked])
def test_a_clipped_result_links_to_the_whole_and_is_no_longer(ctxd, how, restarts):
    chat = Chat(ctxd)
    chat.read(8)
    chat.clip(how, 6)
    if restarts:
        ctxd.restart()
    outputs = chat.read(1)
    for number, (output, reply) in enumerate(zip(outputs[:6], chat.replies, strict=False)):
        assert chat.follow(output) == source(f"m{number}", 100).encode() and f"def m{number}_0(" in output
        assert len(json.dumps(output)) <= len(json.dumps(reply["response"]["output"]))
    assert outputs[6:] == [source(f"m{number}", 100) for number in (6, 7, 8)]
    chat.clip(collapsed, 6)
    assert chat.outputs() == outputs


def test_a_cut_outlasts_each_clipping_and_is_never_the_larger_for_it(ctxd):
    chat = Chat(ctxd, window=50_000)
    while not chat.cuts:
        before = chat.read(1)
    for how in (collapsed, masked):
        chat.clip(how, len(chat.replies) - 3)
        ctxd.restart()
        outputs = chat.outputs()
        assert chat.cuts == 1 and chat.follow(outputs[0]) == source("m0", 100).encode()
        for output, earlier, reply in zip(outputs, before, chat.replies, strict=True):
            own = reply["response"]["output"]
            assert output == earlier if len(earlier) < 0.9 * len(own) else len(output) <= len(own)


def test_a_summary_that_the_model_has_seen_stays(ctxd):
    chat = Chat(ctxd)
    (summary,) = chat.step(log_of(900), tool="run_shell_command")
    chat.read(6)
    chat.clip(collapsed, 3)
    assert len(summary) < 2048 and chat.outputs()[0] == summary


def test_a_dropped_image_leaves_a_link_and_its_neighbour_keeps_its_own(ctxd):
    chat = Chat(ctxd)
    chat.step("Binary content provided (1 item(s)).", source("beside", 100), parts=[INLINE])
    attached = {"role": "user", "parts": [{"text": "Like this."}, INLINE]}
    chat.contents += [{"role": "model", "parts": [{"text": "Which?"}]}, attached]
    chat.read(6)
    chat.clip(collapsed, 2)
    attached["parts"][1] = {"text": DROPPED_FILE}
    picture, beside, *_ = chat.outputs()
    assert chat.follow(picture) == chat.follow(chat.sent["contents"][4]["parts"][1]["text"]) == PICTURE
    assert chat.follow(beside) == source("beside", 100).encode()


def test_a_result_that_was_evicted_while_still_whole_is_stored_again(ctxd):
    chat = Chat(ctxd)
    chat.read(8)
    for file in Path(ctxd.config.store.dir, "originals").iterdir():
        file.unlink()
    chat.read(1)
    chat.clip(collapsed, 1)
    assert chat.follow(chat.outputs()[0]) == source("m0", 100).encode()


def test_another_text_or_another_session_is_not_taken_for_a_clipped_one(ctxd):
    chat = Chat(ctxd)
    chat.read(8)
    chat.replies[0]["response"]["output"] = "It has changed."
    assert chat.outputs()[0] == "It has changed."
    chat.clip(collapsed, 3)
    chat.session = "other"
    chat.outputs()
    assert chat.sent["contents"] == chat.contents


def test_a_short_conversation_stores_nothing(ctxd):
    Chat(ctxd).read(2)
    assert not list(Path(ctxd.config.store.dir).glob("originals/*"))
