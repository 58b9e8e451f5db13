"""Parallel builds while everything goes wrong at once. None may fail, and none may differ."""

import contextlib
import json
import os
import random
import shutil
import signal
import threading

from harness import FULL, SANITIZED, TIMEOUT, large_source, needs_root, process_state, wait_for
from machine import require

KILLS = 200 if FULL and not SANITIZED else 15
SOURCES = 6
CHECKOUTS = ["one", "another"]


class Drill:
    """Two checkouts of a project that compiles, archives and links, in three versions."""

    def __init__(self, w):
        self.w = w
        self.chance = random.Random(1)
        self.right = {}
        w.env |= {"KILN_MAX_SIZE": "6M", "KILN_COLD_SECONDS": "1"}
        for checkout in CHECKOUTS:
            w.dir = w.root / checkout
            for i in range(SOURCES):
                w.write(f"s{i}.c", '#include "v.h"', f"static {large_source(i)}")
                with open(w / f"s{i}.c", "a") as file:
                    file.write(f"int f{i}(int unused) {{ return table[V]++; }}\n")
            w.write("m.c", "int f0(int); int main(void) { return f0(0); }")
            w.write(
                "Makefile",
                "m: m.o x.a\n\t$(K) gcc $^ -o $@",
                "x.a: " + " ".join(f"s{i}.o" for i in range(SOURCES)),
                "\t$(K) ar qcS $@ $^\n\t$(K) ranlib $@",
                "%.o: %.c\n\t$(K) gcc -Wextra -MD -c $(CURDIR)/$< 2>$*.log",
            )
            for version in range(3):
                self.right[checkout, version] = self.finish(
                    checkout, self.start(checkout, version, "")
                )

    def start(self, checkout, version, launcher):
        directory = self.w.root / checkout
        for pattern in ("*.[oad]", "*.log", "m"):
            for path in directory.glob(pattern):
                path.unlink()
        (directory / "v.h").write_text(f"#define V {version}\n")
        return self.w.start(f"make -s -j3 K={launcher}", cwd=directory)

    def finish(self, checkout, process):
        _, stderr = process.communicate(timeout=TIMEOUT)
        assert process.returncode == 0, stderr
        self.w.dir = self.w.root / checkout
        files = self.w.snapshot()
        for name in [name for name in files if name.endswith(".log")]:
            lines = files[name][-1].splitlines()
            files[name] = [line for line in lines if not line.startswith(b"kiln: ")]
        return files

    def build(self, mischief=()):
        versions = {checkout: self.chance.randrange(3) for checkout in CHECKOUTS}
        processes = {
            name: self.start(name, version, "kiln-cc") for name, version in versions.items()
        }
        done = threading.Event()
        seed = self.chance.random()

        def make_mischief():
            chance = random.Random(seed)
            while mischief and not done.wait(chance.random() * 0.03):
                with contextlib.suppress(OSError, IndexError, ValueError):
                    chance.choice(mischief)(chance)

        thread = threading.Thread(target=make_mischief)
        thread.start()
        try:
            for process in processes.values():
                process.wait(TIMEOUT)
        finally:
            done.set()
            thread.join()
        for name, version in versions.items():
            files = self.finish(name, processes[name])
            right = self.right[name, version]
            assert [
                key for key in files.keys() | right.keys() if files.get(key) != right.get(key)
            ] == []

    def victim(self, chance):
        return chance.choice(
            [path for path in (self.w.kiln_dir / "cache").rglob("*") if path.is_file()]
        )

    def rewrite(self, chance, change):
        """By a new file: a spare that is open here could become an output, and be edited."""
        path = self.victim(chance)
        scratch = self.w.kiln_dir / "mischief"
        scratch.write_bytes(change(bytearray(path.read_bytes())))
        scratch.rename(path)

    def flip(self, chance):
        def change(content):
            content[chance.randrange(len(content))] ^= 1 << chance.randrange(8)
            return content

        self.rewrite(chance, change)

    def truncate(self, chance):
        self.rewrite(chance, lambda content: content[: chance.randrange(len(content))])

    def delete(self, chance):
        path = self.victim(chance)
        shutil.rmtree(path.parent) if chance.random() < 0.1 else path.unlink()

    def ask(self, chance):
        self.w.run(
            f"kiln cache {chance.choice(['stats', 'why', 'verify', 'zero'])}", cwd=self.w.root
        )

    def check_recovery(self):
        """With no repair, builds are all hits again. Nothing is evicted under the default limit."""
        self.w.kiln("down")
        self.w.env |= {"KILN_MAX_SIZE": "", "KILN_COLD_SECONDS": ""}
        for _ in range(2):
            self.w.zero()
            assert self.finish("one", self.start("one", 0, "kiln-cc")) == self.right["one", 0]
        assert self.w.counts() == {"hit": SOURCES + 4}
        self.w.kiln("cache verify")
        assert json.loads(self.w.kiln("cache verify --json"))["damaged_file_count"] == 0


class Killer:
    def __init__(self, w):
        self.w = w
        self.count = 0

    def __call__(self, chance):
        pid = self.w.daemon_pids()[-1]
        # The log is that of a daemon that may have gone, and left its number to another process.
        with open(f"/proc/{pid}/environ", "rb") as environment:
            if os.fsencode(self.w.kiln_dir) not in environment.read():
                return
        if chance.random() < 0.4 and os.readlink(f"/proc/{pid}/exe").endswith("/kiln-cache"):
            os.kill(pid, signal.SIGKILL)
            wait_for(lambda: not process_state(pid), "the daemon to die")
            self.count += 1


def test_the_daemon_is_killed_and_its_files_are_damaged(w):
    drill = Drill(w)
    killer = Killer(w)
    for _ in range(KILLS * 5):
        drill.build([killer, drill.flip, drill.truncate, drill.delete])
        if killer.count >= KILLS:
            break
    assert killer.count >= KILLS
    drill.check_recovery()


def test_builds_beside_eviction_compression_and_questions(w):
    """No daemon is killed, so each lives to report to its sanitizer."""
    drill = Drill(w)
    for _ in range(30 if FULL else 8):
        drill.build([drill.flip, drill.delete, drill.ask])
    drill.check_recovery()


@needs_root
def test_the_disk_fills_up(w):
    drill = Drill(w)
    w.env["KILN_MAX_SIZE"] = "1G"
    w.kiln_dir.mkdir()
    require("mounts")
    w.must(f"mount -t tmpfs -o size=12m none {w.kiln_dir}")
    ballast = w.kiln_dir / "ballast"

    def fill(chance):
        with open(ballast, "ab") as file:
            file.write(bytes(12 << 20))

    def drain(chance):
        os.truncate(ballast, chance.randrange(ballast.stat().st_size))

    try:
        with contextlib.suppress(OSError):
            fill(None)
        drill.build()
        for _ in range(30 if FULL else 6):
            drill.build([fill, drain, Killer(w), drill.truncate])
        ballast.unlink()
        drill.check_recovery()
    finally:
        w.kiln("down")
        w.must(f"umount --lazy {w.kiln_dir}")


def test_a_crowd_of_launchers(w):
    count = 256 if FULL else 64
    w.write("m.c", "int v = V;")
    for outcome in ("miss", "hit"):
        w.zero()
        crowd = [w.start(f"kiln-cc gcc -DV={i} -S m.c -o {i}.s") for i in range(1, count + 1)]
        assert [process.communicate(timeout=TIMEOUT) for process in crowd] == [(b"", b"")] * count
        assert w.counts() == {outcome: count}
        for i in range(1, count + 1):
            assert f".long\t{i}\n" in (w / f"{i}.s").read_text()
            (w / f"{i}.s").unlink()
