"""The jobs of docs/ci.md pass the linters, and their own shell lines do what the page says."""

import os
import re
import shutil

import pytest
import yaml
from archive_harness import Jobs
from harness import PATIENT_REMOTE, RUNFILES, not_sanitized
from machine import installed

PAGE = (RUNFILES / "docs/ci.md").read_text()
TEXTS = dict(re.findall(r"^### (.*)\n(?s:.*?)^```yaml\n((?s:.*?))^```", PAGE, re.M))
ON_GITHUB = [title for title in TEXTS if title.startswith("GitHub")]
WITH_ARCHIVE = [title for title in TEXTS if title.endswith("an archive")]
WITH_STORE = [title for title in TEXTS if title not in WITH_ARCHIVE]


def test_the_page_has_both_kinds_of_job_for_both_services():
    assert PAGE.count("```yaml") == len(TEXTS) == 4
    assert len(ON_GITHUB) == len(WITH_ARCHIVE) == 2 and len({*ON_GITHUB} & {*WITH_ARCHIVE}) == 1


def save(w, titles):
    return [w.write(f"{number}.yml", TEXTS[title]) for number, title in enumerate(titles)]


def test_the_workflows_pass_actionlint(w):
    command = [installed("actionlint"), "-shellcheck", installed("shellcheck")]
    done = w.run(command + save(w, ON_GITHUB))
    assert done.returncode == 0, (done.stdout + done.stderr).decode()


def test_the_pipelines_keep_to_gitlabs_schema(w):
    command = [installed("check-jsonschema"), "--builtin-schema", "vendor.gitlab-ci"]
    done = w.run(command + save(w, TEXTS.keys() - ON_GITHUB), env={"HOME": str(w.root)})
    assert done.returncode == 0, (done.stdout + done.stderr).decode()


class Runner:
    """Runs a job as its service would: on a new machine, with only the cached paths restored."""

    def __init__(self, w, title, **env):
        self.w = w
        self.saved = w.root / "saved"
        self.summary = w.root / "summary.md"
        self.saved.mkdir()
        document = yaml.safe_load(TEXTS[title])
        if title in ON_GITHUB:
            job = document["jobs"]["build"]
            steps = job["steps"]
            self.scripts = [step["run"] for step in steps if "run" in step]
            self.cached = [s["with"]["path"] for s in steps if "/cache@" in s.get("uses", "")]
            variables = job["env"] | {"GITHUB_STEP_SUMMARY": str(self.summary)}
        else:
            job = document["build"]
            self.scripts = ["\n".join(job["script"])]
            self.cached = job.get("cache", {}).get("paths", [])
            variables = job["variables"]
        # Nothing may lead to the page's own stores.
        assert ("KILN_REMOTE" in variables) == ("KILN_REMOTE" in env)
        self.env = {
            name: value
            for name, value in variables.items()
            if "${{" not in value and not name.startswith("AWS_")
        } | env

    def check_out(self, value):
        w = self.w
        shutil.copytree(self.saved, w.dir, dirs_exist_ok=True)
        w.write("a.c", f"int v = {value};")
        w.write("m.c", "extern int v;", "int main(void) { return v; }")
        w.write("Makefile", "CFLAGS = -g", "m: a.o m.o")
        for path in w.dir.iterdir():
            os.utime(path, (1e9, 1e9))

    def run(self, value):
        """Gives how the cache counted the job, and what the job printed."""
        w = self.w
        self.check_out(value)
        printed = ""
        for script in self.scripts:
            done = w.must(["sh", "-ec", script], env=self.env)
            printed += (done.stdout + done.stderr).decode()
        assert w.run("./m").returncode == value
        counts = w.counts()
        for path in self.cached:
            shutil.copytree(w / path, self.saved / path, dirs_exist_ok=True)
        Jobs(w).new_machine()
        shutil.rmtree(w.dir)
        w.dir.mkdir()
        return counts, printed


@pytest.mark.parametrize("title", WITH_ARCHIVE)
def test_a_job_with_an_archive(w, title):
    runner = Runner(w, title)
    counts, printed = runner.run(1)
    assert counts == {"miss": 3} and "does not exist" in printed
    assert runner.run(2)[0] == {"hit": 1, "miss": 2}
    if title in ON_GITHUB:
        assert "Hits: 1 " in runner.summary.read_text()

    (archive,) = runner.saved.glob("*/*")
    archive.write_bytes(archive.read_bytes()[:-1])
    counts, printed = runner.run(2)
    assert counts == {"miss": 3} and "is cut off" in printed


@not_sanitized
def test_a_job_in_which_make_has_hit_leaves_its_compiles_to_the_next(w):
    runner = Runner(w, WITH_ARCHIVE[0])
    (runner.saved / "kiln.yaml").write_text('steps:\n  - command: "make *"\n    env: [PATH]\n')
    assert runner.run(1)[0] == {"miss": 4}
    assert runner.run(1)[0] == {"hit": 1}
    assert runner.run(2)[0] == {"hit": 1, "miss": 3}


@pytest.mark.parametrize("title", WITH_STORE)
def test_a_job_with_a_shared_store(w, title, store):
    tokens = {"KILN_WRITER_TOKEN": "writer", "KILN_READER_TOKEN": "reader"}
    runner = Runner(w, title, KILN_REMOTE=store.url, **PATIENT_REMOTE, **tokens)
    assert runner.run(1)[0] == {"miss": 3}
    assert runner.run(1)[0] == {"hit": 3}
