import asyncio
import subprocess
import sys
import uuid
from contextlib import AsyncExitStack

import inspect_ai
import pytest
from inspect_ai.dataset import Sample
from inspect_ai.log import read_eval_log
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import includes
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash, text_editor
from inspect_ai.util import ComposeConfig, ComposeService, SandboxEnvironmentSpec
from support import BUSYBOX, IMAGE, TOKEN, containers
from warmpool import AsyncClient
from warmpool._private import find_binary
from warmpool.inspect import WarmpoolConfig
from warmpool.inspect._clients import Clients
from warmpool.inspect._compose import resolve
from warmpool.inspect._service import Service, start

TASK = """
from inspect_ai import Task, task
from inspect_ai.dataset import Sample

@task
def plain():
    return Task(dataset=[Sample(input="hello", setup="test -w /workspace")], solver=[], sandbox="warmpool")
"""


def evaluate(tmp_path, sandbox, samples, tool="bash", **arguments):
    """Has the mock model call a tool, and answer with what the tool said."""

    def reply(messages, *_):
        if messages[-1].role == "tool":
            output = ModelOutput.from_content("mockllm", messages[-1].text or str(messages[-1].error))
        else:
            output = ModelOutput.for_tool_call("mockllm", tool, arguments)
        output.usage = ModelUsage()  # or it would fetch a tokenizer
        return output

    solver = [use_tools(bash(), text_editor()), generate()]
    task = inspect_ai.Task(dataset=samples, solver=solver, scorer=includes(), sandbox=sandbox)
    (log,) = inspect_ai.eval(
        task, get_model("mockllm/model", custom_outputs=reply), log_dir=str(tmp_path), display="none"
    )
    assert log.status == "success", log.error
    assert [sample.score.value for sample in log.samples] == ["C"] * len(samples), log.samples[0].output.completion
    return log


def test_each_sample_of_a_task_gets_a_clean_sandbox(tmp_path):
    label = f"python-test={uuid.uuid4().hex}"
    config = WarmpoolConfig(image=IMAGE, memory="256m", env={"K": "v"}, flags=["--label", label])
    samples = [Sample(input="go", files={f"f{n}": "text"}, setup="touch s", target=f"<f{n} s v>") for n in range(12)]
    log = evaluate(tmp_path, SandboxEnvironmentSpec("warmpool", config), samples, command='echo "<$(echo *) $K>"')
    assert read_eval_log(log.location).eval.sandbox.config == config
    assert not containers(label)


def test_the_tools_that_inspect_injects_work(tmp_path):
    samples = [Sample(input="go", files={"notes": "what it says"}, target="what it says")]
    evaluate(tmp_path, ("warmpool", IMAGE), samples, "text_editor", command="view", path="/workspace/notes")


@pytest.mark.parametrize(
    ("command", "told"), [("echo \0", "null byte"), ("#" * 200_000, "too long")], ids=["NUL", "long"]
)
def test_a_command_that_cannot_start_is_the_models_problem(tmp_path, command, told):
    evaluate(tmp_path, ("warmpool", IMAGE), [Sample(input="go", target=told)], command=command)


def test_samples_may_have_configs_of_their_own(tmp_path):
    def sample(n):
        service = ComposeService(image=IMAGE, working_dir=f"/w{n}", command="tail -f /dev/null")
        spec = SandboxEnvironmentSpec("docker", ComposeConfig(services={"default": service}))
        return Sample(input="go", target=f"/w{n}", sandbox=spec)

    evaluate(tmp_path, "warmpool", [sample(n) for n in range(4)], command="pwd")


def test_a_task_can_use_a_shared_server_but_not_set_its_limits(tmp_path, host, monkeypatch):
    monkeypatch.setenv("WARMPOOL_HOST", host)
    monkeypatch.setenv("WARMPOOL_TOKEN", TOKEN)
    samples = [Sample(input="go", target="/workspace")]
    evaluate(tmp_path, "warmpool", samples, command="pwd")
    with pytest.raises(Exception, match="sets memory itself"):
        evaluate(tmp_path, SandboxEnvironmentSpec("warmpool", WarmpoolConfig(memory="1g")), samples, command="pwd")


def test_inspects_command_finds_the_provider_and_explains_a_compose_file(tmp_path, monkeypatch):
    monkeypatch.setenv("WARMPOOL_IMAGE", IMAGE)
    (tmp_path / "task.py").write_text(TASK)

    def run():
        command = [sys.executable, "-m", "inspect_ai", "eval", "task.py", "--model=mockllm/model", "--display=plain"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        return done.stdout + done.stderr

    printed = run()
    assert read_eval_log(str(next((tmp_path / "logs").iterdir()))).status == "success", printed
    (tmp_path / "compose.yaml").write_text("services: {default: {image: a}, db: {image: b}}")
    assert "several services" in " ".join(run().split())


def test_a_dockerfile_is_built_and_its_settings_are_used(tmp_path, caplog):
    (tmp_path / "note").write_text(uuid.uuid4().hex)
    (tmp_path / "Dockerfile").write_text(f"FROM {IMAGE}\nWORKDIR /app\nCOPY note .\nUSER nobody\n")
    samples = [Sample(input="go", target=f"nobody /app {(tmp_path / 'note').read_text()}") for _ in range(2)]
    command = "echo $(whoami) $PWD $(cat note) && rm note"
    log = evaluate(tmp_path, ("warmpool", str(tmp_path / "Dockerfile")), samples, command=command)
    assert sum("warmpool confines" in record.message for record in caplog.records) == 1, log.location
    subprocess.run([find_binary(), "prune", "--images"], check=True, capture_output=True)


def test_a_compose_files_service_runs_before_the_sample(tmp_path):
    (tmp_path / "agent.env").write_text("A=file\nB='$file'\n")
    (tmp_path / "compose.yaml").write_text(f"""
services:
  default:
    image: {IMAGE}
    command: sh -c 'sleep 0.3; echo $$A $$B > /tmp/up; exec sleep 1000'
    healthcheck: {{test: test -s /tmp/up}}
    env_file: agent.env
    environment: [A=own]
    hostname: box
    extra_hosts: ["db:127.0.0.9"]
    shm_size: 100m
    ulimits: {{nofile: {{soft: 99, hard: 200}}}}
    volumes: ["./agent.env:/mnt/agent.env:ro"]
    networks: [inner]
networks: {{inner: {{internal: true}}}}
""")
    command = """echo $(cat /tmp/up; head -1 /mnt/agent.env; hostname; getent hosts db
        df -m --output=size /dev/shm; ulimit -n; ls /sys/class/net)"""
    samples = [Sample(input="go", target="own $file A=file box 127.0.0.9 db 1M-blocks 100 99 lo")]
    evaluate(tmp_path, ("warmpool", str(tmp_path / "compose.yaml")), samples, command=command)


def test_a_main_process_that_fails_ends_the_wait_for_its_health():
    async def wait():
        async with AsyncClient(image=IMAGE) as client, client.lease() as lease:
            await start(Service(command=["sh", "-c", "sleep 0.3; echo why; exit 4"], healthcheck=["false"]), lease, {})

    with pytest.raises(RuntimeError, match="exited with code 4.*why"):
        asyncio.run(wait())


def test_configs_that_differ_in_their_image_share_a_server():
    async def clients_of(*configs):
        clients = Clients()
        async with AsyncExitStack() as held:
            used = [await held.enter_async_context(clients.use(config)) for config in configs]
        await clients.end_eval()
        return used

    configs = WarmpoolConfig(image=IMAGE), WarmpoolConfig(image=BUSYBOX), WarmpoolConfig(image=IMAGE, cpus=2)
    (first, first_image), (second, second_image), (third, _) = asyncio.run(clients_of(*configs))
    assert first is second and first is not third
    assert (first_image, second_image) == (IMAGE, BUSYBOX)


def test_samples_get_their_own_images_within_one_limit(tmp_path):
    def sample(image, target):
        config = WarmpoolConfig(image=image, max_size=1)
        setup = f"#!/bin/sh\ntest {target} -e /etc/debian_version"
        return Sample(input="go", setup=setup, sandbox=SandboxEnvironmentSpec("warmpool", config))

    task = inspect_ai.Task(dataset=[sample(IMAGE, ""), sample(BUSYBOX, "!"), sample(IMAGE, "")], solver=[])
    (log,) = inspect_ai.eval(task, "mockllm/model", log_dir=str(tmp_path), display="none")
    assert log.status == "success", log.error


def compose(tmp_path, service):
    path = tmp_path / "compose.yaml"
    path.write_text(f"services:\n  default: {{{service}}}")
    return resolve(str(path))[0]


def test_a_compose_file_gives_its_image_and_limits(tmp_path):
    service = (
        f"image: '{BUSYBOX}', init: true, command: [sleep, infinity], x-local: true, user: 0, network_mode: none,"
        "read_only: false, environment: [A=b=c], deploy: {resources: {limits: {cpus: '0.5', memory: 1gb}}}"
    )
    assert compose(tmp_path, service) == WarmpoolConfig(
        image=BUSYBOX, user="0", network="none", writable_root=True, env={"A": "b=c"}, cpus=0.5, memory="1gb"
    )


def test_a_compose_files_numbers_stay_as_typed(tmp_path):
    config = compose(tmp_path, "image: a, pids_limit: 64, user: 1000:0, environment: {A: 12:30, B: 022, C: 1_0, D: 7}")
    assert (config.pids_limit, config.user) == (64, "1000:0")
    assert config.env == {"A": "12:30", "B": "022", "C": "1_0", "D": "7"}


@pytest.mark.parametrize(
    ("service", "cause"),
    [
        ("build: {context: ., ssh: [default]}", "build: ssh: not supported"),
        ("build: https://example.invalid/repo.git", "not a folder"),
        ("image: a, command: nginx, restart: always, volumes: [a]", "(?s)restart: a command.*volumes"),
        ("image: a, privileged: true, ports: [80], security_opt: [a]", "(?s)privileged.*ports.*security_opt"),
        ("image: a, env_file: absent.env", "env_file: .*absent.env"),
        ("image: a, healthcheck: {interval: soon}", "healthcheck: soon"),
        ("image: '${IMAGE}'", "not substituted"),
        ("image: a, environment: [HOME]", "HOME: nothing comes from the host"),
        ("image: a, environment: {A: yes}", "in quotes"),
        ("image: a, network_mode: host", "network_mode"),
        ("image: a, deploy: {resources: {reservations: {devices: [{capabilities: [gpu]}]}}}", "deploy: only the"),
        ("image: a, command: &endless [*endless, *endless]", "command: it is too large"),
        ("image: a, healthcheck: {retries: [1]}", "retries: want a whole number"),
        ("image: a, cpus: many", "cpus"),
        ("init: true", "image: it is missing"),
        ("image: [", "line 2"),
        ("image: a, cpus: !!int [1]", "line 2"),
    ],
)
def test_what_a_compose_file_cannot_have_is_explained(tmp_path, service, cause):
    with pytest.raises(ValueError, match=cause):
        compose(tmp_path, service)
