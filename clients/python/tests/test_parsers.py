import contextlib
import json
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st
from warmpool._http import _events
from warmpool._runtime import finish
from warmpool.inspect._compose import _SAME, _WHY, _from_compose

seeded = settings(derandomize=True, database=None, deadline=None)

KEYS = [
    *_SAME,
    *_WHY,
    *("user", "read_only", "environment", "env_file", "extra_hosts", "ulimits", "command", "entrypoint", "platform"),
    *("resources", "limits", "memory", "build", "context", "args", "healthcheck", "test", "retries", "interval"),
]
documents = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(KEYS) | st.integers(), inner),
    max_leaves=8,
)


@seeded
@given(st.lists(st.text()), st.integers(1, 40))
def test_events_do_not_depend_on_where_the_network_cuts_them(texts, size):
    sent = [*({"type": "stdout", "data": text} for text in texts), {"type": "result"}]
    data = "".join(json.dumps(event, ensure_ascii=False) + "\n" for event in sent).encode()

    async def chunks():
        for start in range(0, len(data), size):
            yield data[start : start + size]

    async def read():
        return [event async for event in _events(chunks())]

    assert finish(read()) == sent


@seeded
@given(st.dictionaries(st.sampled_from(KEYS), documents, max_size=2))
def test_any_service_is_read_or_explained(service):
    with contextlib.suppress(ValueError):
        config, _ = _from_compose("file", {"services": {"default": {"image": "a", **service}}}, Path(__file__).parent)
        assert config.image is not None or config.dockerfile
