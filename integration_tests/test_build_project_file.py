"""How `kiln build` finds, reads and applies a project's kiln.yaml."""

import re

import pytest
from build_harness import build

RULES = 'steps:\n  - command: "*/configure *"\n    env: []\n  - command: "python3 gen.py *"\n'


def remap_seen(w, **options):
    return w.must("kiln build --quiet -- sh -c 'echo $KILN_REMAP'", **options).stdout.strip()


def test_the_nearest_file_within_the_repository_applies_and_the_environment_prevails(w):
    w.write("kiln.yaml", "remap: true")
    w.write("sub/deep/file", "")
    assert remap_seen(w, cwd=w / "sub/deep") == b"1"
    assert remap_seen(w, env={"KILN_REMAP": "0"}) == b"0"
    w.write("sub/.git", "gitdir: elsewhere")
    assert remap_seen(w, cwd=w / "sub/deep") == b""
    w.write("sub/kiln.yaml", "remap: yes")
    w.write("sub/deep/kiln.yaml", "# Nothing is set here.")
    assert (remap_seen(w, cwd=w / "sub"), remap_seen(w, cwd=w / "sub/deep")) == (b"1", b"")


@pytest.mark.parametrize("filler", [0, 100])
def test_a_program_that_matches_a_rule_goes_to_the_launcher(w, filler):
    w.write("kiln.yaml", RULES + "".join(f"  - command: other-{i} *\n" for i in range(filler)))
    w.script("configure", "echo configured $1")
    report = build(w, "sh -c 'chmod +x ./configure && ./configure a && sh configure b'")
    assert report.stdout == b"configured a\nconfigured b\n"
    assert [command["tool"] for command in report["commands"]] == ["configure", "sh"]
    assert build(w, "./configure").totals["command_count"] == 1


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_rule_that_matched_nothing_is_reported(w, encoding):
    (w / "kiln.yaml").write_bytes(RULES.replace("\n", "\r\n").encode(encoding))
    said = w.must("kiln build --quiet -- true").stderr.decode()
    assert f'{w.dir}/kiln.yaml:4: the rule "python3 gen.py *" matched nothing' in said
    assert w.run("kiln build --quiet -- false").stderr == b""


MISTAKES = {
    b"remap: true\nstep: []": '2: unknown key "step"; the keys here are remap and steps',
    b"remap: true\nremap: false": '2: "remap" is given twice',
    b"remap: maybe": '1: "remap" must be true or false',
    b"- command: a": "1: expected KEY: VALUE here",
    b"steps:\n  command: a": '2: "steps" must be a list',
    b"steps:\n  - ./configure": "2: expected KEY: VALUE here, where the keys are command,",
    b"steps:\n  - env: []": '2: this rule has no "command"',
    b"steps:\n  - command: [a, b]": '2: "command" must be one pattern',
    b"steps:\n  - command: */configure *": "2: .* put a pattern that starts with \\* in quotes",
    b'steps:\n  - command: "a\n  - command: b\n': "2: .* while scanning a quoted scalar",
    b"steps:\n\t- command: a": "2: .* indent with spaces",
    b"steps:\n  - command: a\n    env:": '3: "env" must be a list',
    b"steps:\n  - command: a\n    env: [CC PATH]": '3: "CC PATH" is no plain name',
    b"steps:\n  - command: a\n    env: [TOKEN=hidden]": '3: "TOKEN=" is no plain name',
    b"steps:\n  - command: a\n    outputs: [a/../.git/hooks]": "3: .* is in .git",
    b"steps:\n  - command: a\n    outputs: [gen/*.h]": "3: .* is not expanded",
    b"remap:\xc2\xa0true\nsteps: []": "2: .* no-break spaces",
    b"remap: true\n---\nsteps: []": "3: a second document starts here",
    b"remap: true\n# caf\xe9 \n": "2: .* save the file as UTF-8",
}


def test_a_mistake_gets_its_line_and_its_cause_before_the_build_starts(w):
    for text, message in MISTAKES.items():
        (w / "kiln.yaml").write_bytes(text)
        done = w.run("kiln build -- echo started")
        assert (done.returncode, done.stdout) == (1, b"")
        assert re.search(f"/kiln.yaml:{message}", done.stderr.decode()), done.stderr
