import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctxweb import protocols
from ctxweb.protocols.clouds import at_its_region
from ctxweb.protocols.replies import ReplyReader
from tests.support.clouds import as_frames
from tests.support.provider import Call, completion

PROFILE = "arn:aws:bedrock:eu-west-1:1:application-inference-profile"
STEP = Call("POST", "/v1/messages", {}, b'{"model": "m", "stream": true, "messages": []}')
FRAMES = b"".join(as_frames(b"".join(completion(STEP, "Très bien.", prompt=50).chunks)))


def read(*chunks):
    reader = ReplyReader(protocols.PROTOCOLS["bedrock"], 200)
    for chunk in chunks:
        reader.feed(chunk)
    return reader.finish()


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.lists(st.integers(0, len(FRAMES))).map(sorted))
def test_frames_are_read_alike_wherever_they_are_cut(cuts):
    reply = read(*(FRAMES[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)))
    assert ("".join(reply.text), reply.usage.prompt, reply.complete) == ("Très bien.", 50, True)


def test_a_damaged_frame_ends_the_reading_and_holds_nothing_back():
    reply = read(FRAMES[:40] + b"x" + FRAMES[41:])
    assert reply.started and not reply.complete and not reply.error


@pytest.mark.parametrize(
    ("path", "model"),
    [
        ("/model/eu.anthropic.claude-haiku-4-5-v1:0/invoke", "eu.anthropic.claude-haiku-4-5-v1:0"),
        (f"/model/{PROFILE}%2Fa1b2/invoke-with-response-stream", f"{PROFILE}/a1b2"),
        (f"/w/a/model/b/model/{PROFILE}/a1b2/invoke", f"{PROFILE}/a1b2"),
        ("/v1/publishers/anthropic/models/claude-opus-4-5@1:rawPredict", "claude-opus-4-5@1"),
        ("/model/amazon.nova-pro-v1:0/invoke", None),
        ("/model/anthropic.claude-opus-5/converse", None),
        ("/v1/publishers/mistralai/models/codestral:rawPredict", None),
    ],
)
def test_the_model_is_in_the_path_and_other_makers_models_pass_unread(path, model):
    protocol = protocols.for_path(path)
    assert (protocol and protocol.model({}, path)) == model


@pytest.mark.parametrize(
    ("place", "host"),
    [("global", "aiplatform"), ("us-east5", "us-east5-aiplatform"), ("eu", "aiplatform.eu.rep")],
)
def test_vertex_is_called_at_the_location_that_the_path_names(place, host):
    path = f"/v1/projects/p/locations/{place}/publishers/google/models/m:generateContent"
    url = at_its_region(f"https://aiplatform.googleapis.com{path}")
    assert url == f"https://{host}.googleapis.com{path}"
    assert at_its_region(f"https://gateway.example{path}") == f"https://gateway.example{path}"
