"""Seeded random changes to a tree of headers, each followed at once by a compile."""

import os
import random
import shutil
import time

import pytest
from harness import FULL

DIRECTORIES = ["a", "b", "c", "spare", "."]
NAMES = ["x.h", "y.h", "z.h", "sub/x.h"]
STEPS = 150 if FULL else 60


class Mutator:
    """Few names and few contents, so that earlier states come back, and hits are at stake."""

    def __init__(self, w, seed):
        self.w = w
        self.chance = random.Random(seed)

    def header(self):
        return self.w / self.chance.choice(DIRECTORIES) / self.chance.choice(NAMES)

    def vacant(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        return path

    def content(self):
        once = self.chance.choice(["#pragma once", "/*        */"])
        return f"{once}\n+ {self.chance.randrange(3)} + sizeof __FILE__\n"

    def create(self):
        self.vacant(self.header()).write_text(self.content())

    def edit_keeping_mtime(self):
        path = self.header()
        before = path.stat()
        path.write_text(self.content())
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    def touch(self):
        mtime = self.chance.choice([1000, 2000])
        os.utime(self.header(), (mtime, mtime))

    def delete(self):
        self.header().unlink()

    def rename(self):
        self.header().rename(self.vacant(self.header()))

    def copy(self):
        shutil.copy2(self.header(), self.vacant(self.header()))

    def hard_link(self):
        self.vacant(self.header()).hardlink_to(self.header().resolve())

    def symlink(self):
        link, target = self.vacant(self.header()), self.header()
        link.symlink_to(self.chance.choice([target, os.path.relpath(target, link.parent)]))

    def swap_directories(self):
        first, second = (self.w / name for name in self.chance.sample(DIRECTORIES[:-1], 2))
        for directory in (first, second):
            directory.mkdir(exist_ok=True)
        first.rename(self.w / "aside")
        second.rename(first)
        (self.w / "aside").rename(second)

    def retarget_directory(self):
        self.w.link("linked", self.chance.choice(DIRECTORIES[:-1]))

    def remove_directory(self):
        shutil.rmtree(self.w / self.chance.choice(DIRECTORIES[:-1]))

    def let_stamps_age(self):
        """Only then do they vouch, which is another path through the checker."""
        time.sleep(0.12)

    def restart_daemon(self):
        self.w.kiln("down")

    def step(self):
        changes = [self.create, self.edit_keeping_mtime, self.rename, self.symlink] * 3
        changes += [self.touch, self.delete, self.copy, self.hard_link, self.let_stamps_age] * 2
        changes += [self.swap_directories, self.retarget_directory, self.remove_directory]
        while True:
            change = self.chance.choice(changes + [self.restart_daemon])
            try:
                change()
                return change.__name__
            except (OSError, RuntimeError):
                continue


@pytest.mark.parametrize("seed", range(12 if FULL else 2))
def test_random_changes(w, cc, seed):
    lines = ["unsigned long sum = 0"]
    for name in NAMES:
        for spelling in (f'"{name}"', f"<{name}>"):
            lines += [f"#if __has_include({spelling})", f"#include {spelling}", "#endif"]
    w.write("m.c", *lines, ";")
    mutator = Mutator(w, seed)
    for _ in range(8):
        mutator.create()
    command = f"{cc} -g -MD -Ia -Ib -isystem {w.dir}/linked -isystem {w.dir}/c -c m.c"
    for step in range(STEPS):
        print(step, mutator.step())
        w.same_as_bare(command)
    counts = w.counts()
    assert min(counts["hit"], counts["miss"]) >= 3, counts
