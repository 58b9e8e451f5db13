"""Compares a step under `kiln run` with the bare command, from the same files."""

import os
import shlex
import shutil
import subprocess


def assert_same(through, bare):
    assert through[:3] == bare[:3]
    assert through[3] == bare[3]


class Steps:
    def __init__(self, w):
        self.w = w

    def state(self):
        files = self.w.snapshot()
        return {
            name: (*facts, os.path.isdir(self.w / name) or (self.w / name).lstat().st_nlink)
            for name, facts in files.items()
        }

    def save(self):
        subprocess.run(["cp", "-a", self.w.dir, self.w.root / "saved"], check=True)

    def restore(self):
        subprocess.run(["chmod", "-R", "u+rwX", self.w.dir], check=True)
        shutil.rmtree(self.w.dir)
        (self.w.root / "saved").rename(self.w.dir)

    def outcome(self, words, keeps=False, **options):
        if not keeps:
            self.save()
        done = self.w.run(words, **options)
        outcome = done.returncode, done.stdout, done.stderr, self.state()
        if not keeps:
            self.restore()
        return outcome

    def run(self, script, flags="", keeps=False, **options):
        """Returns how the cache counted it, and what is inside it. With `keeps`, what it has done
        stays."""
        words = ["sh", "-c", script] if isinstance(script, str) else script
        bare = self.outcome(
            words, **options | {"env": options.get("env", {}) | {"KILN_DISABLE": "1"}}
        )
        through = self.outcome(["kiln", "run", *shlex.split(flags), "--", *words], keeps, **options)
        assert_same(through, bare)
        self.status, self.stdout = through[:2]
        counts = self.w.counts()
        if counts.keys() != {"hit"}:
            self.cause = self.w.why()["misses"][0]["cause"]
        self.w.zero()
        return counts

    def check(self, script, outcome, **options):
        counts = self.run(script, **options)
        assert counts == {outcome: 1}, self.cause

    def cached(self, script, **options):
        self.check(script, "miss", **options | {"keeps": False})
        assert self.status == 0
        self.check(script, "hit", **options)
