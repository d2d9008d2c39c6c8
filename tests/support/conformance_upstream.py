"""The server that the conformance suite's scenarios ask for. As a program it serves stdio."""

import json
import sys
import time
from pathlib import Path

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).parents[2]))

from tests.support import upstream

PNG = "iVBORw0KGgo="
IMAGE = {"type": "image", "data": PNG, "mimeType": "image/png"}
AUDIO = {"type": "audio", "data": "UklGRg==", "mimeType": "audio/wav"}


def text(words):
    return {"type": "text", "text": words}


def embedded(uri):
    return {
        "type": "resource",
        "resource": {"uri": uri, "mimeType": "text/plain", "text": "inside"},
    }


def titled(*values):
    return [{"const": value, "title": value.title()} for value in values]


RESULTS = {
    "test_simple_text": [text("plain")],
    "test_image_content": [IMAGE],
    "test_audio_content": [AUDIO],
    "test_embedded_resource": [embedded("test://embedded-resource")],
    "test_multiple_content_types": [text("mixed"), IMAGE, embedded("test://mixed")],
    "test_error_handling": [text("it failed")],
    "test_tool_with_logging": [text("logged")],
    "test_tool_with_progress": [text("done")],
    "test_reconnection": [text("done")],
}
FORMS = {
    "test_elicitation": {"username": {"type": "string"}, "email": {"type": "string"}},
    "test_elicitation_sep1034_defaults": {
        "name": {"type": "string", "default": "John Doe"},
        "age": {"type": "integer", "default": 30},
        "score": {"type": "number", "default": 95.5},
        "status": {
            "type": "string",
            "enum": ["active", "inactive", "pending"],
            "default": "active",
        },
        "verified": {"type": "boolean", "default": True},
    },
    "test_elicitation_sep1330_enums": {
        "untitledSingle": {"type": "string", "enum": ["option1", "option2"]},
        "titledSingle": {"type": "string", "oneOf": titled("value1", "value2")},
        "legacyEnum": {"type": "string", "enum": ["opt1", "opt2"], "enumNames": ["One", "Two"]},
        "untitledMulti": {
            "type": "array",
            "items": {"type": "string", "enum": ["option1", "option2"]},
        },
        "titledMulti": {"type": "array", "items": {"anyOf": titled("value1", "value2")}},
    },
}
RICH_SCHEMA = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "$defs": {"address": {"type": "object", "properties": {"city": {"type": "string"}}}},
    "properties": {"address": {"$ref": "#/$defs/address"}},
    "additionalProperties": False,
}
PROMPTS = {
    "test_simple_prompt": lambda _: [text("plain")],
    "test_prompt_with_arguments": lambda given: [text(json.dumps(given))],
    "test_prompt_with_embedded_resource": lambda given: [embedded(given["resourceUri"])],
    "test_prompt_with_image": lambda _: [IMAGE],
}


class ConformingUpstream(upstream.Upstream):
    def __init__(self, _options=None):
        tools = [
            {"name": name, "description": name} for name in (*RESULTS, *FORMS, "test_sampling")
        ]
        rich = {"name": "json_schema_2020_12_tool", "description": "x", "inputSchema": RICH_SCHEMA}
        super().__init__({"tools": [*tools, rich], "scheme": "test"})

    def answer(self, request_id, method, params, send):
        if method == "tools/call":
            content = self.call(params, send)
            return {"content": content, "isError": params["name"] == "test_error_handling"}
        if method == "prompts/list":
            return {"prompts": [{"name": name, "description": name} for name in PROMPTS]}
        if method == "prompts/get":
            blocks = PROMPTS[params["name"]](params.get("arguments"))
            return {"messages": [{"role": "user", "content": block} for block in blocks]}
        return super().answer(request_id, method, params, send)

    def read(self, uri, scheme):
        body = {"blob": PNG} if "binary" in uri else {"text": f"about {uri}"}
        return {"contents": [{"uri": uri, "mimeType": "text/plain"} | body]}

    def call(self, params, send):
        name = params["name"]
        if name in RESULTS:
            for step in (0, 50, 100):
                self.report(name, params, step, send)
            return RESULTS[name]
        if name in FORMS:
            form = {"type": "object", "properties": FORMS[name]}
            question = "elicitation/create", {"message": "Fill this in", "requestedSchema": form}
        else:
            said = [{"role": "user", "content": text(params["arguments"]["prompt"])}]
            question = "sampling/createMessage", {"messages": said, "maxTokens": 100}
        send({"id": "question", "method": question[0], "params": question[1]})
        return [text(json.dumps(self.replies.get(timeout=30)["result"]))]

    def report(self, name, params, step, send):
        if name == "test_tool_with_logging":
            send({"method": "notifications/message", "params": {"level": "info", "data": step}})
        elif name == "test_tool_with_progress":
            progress = {"progressToken": params["_meta"]["progressToken"], "progress": step}
            send({"method": "notifications/progress", "params": progress | {"total": 100}})
        else:
            return
        time.sleep(0.05)  # The scenarios ask for these pauses.


if __name__ == "__main__":
    upstream.Upstream = ConformingUpstream
    upstream.serve_stdio({})
