"""Settings that name a path, and a KILN_DIR that cannot be used."""

import os

import pytest
from build_harness import write_project
from harness import NOBODY, PATIENT_REMOTE, needs_root

FAILING = "sh -c 'make -s && exit 7'"


def write_two_directories(w, compiler):
    for name in "one", "two":
        w.write(f"{name}/a.c", f"int {name};")
        w.write(f"{name}/Makefile", f"a.o: a.c; {compiler} -c a.c")
    w.write("Makefile", "all:; $(MAKE) -C one && $(MAKE) -C two")


def caches(w):
    return [str(path.parent.relative_to(w.root)) for path in w.root.rglob("run")]


@pytest.mark.parametrize("command", ["build --quiet", "heap run"])
def test_kiln_makes_a_relative_kiln_dir_absolute_once(w, command):
    write_two_directories(w, "kiln-cc gcc")
    w.kiln_dir = w / "cache"
    w.must(f"kiln {command} -- make", env={"KILN_DIR": "cache"})
    assert caches(w) == ["work/cache"] and w.counts() == {"miss": 2}


def test_kiln_makes_every_path_absolute_for_its_command(w):
    names = "KILN_ROOT KILN_TOKEN_FILE KILN_TLS_CA KILN_CLIENT_CERT KILN_CLIENT_KEY".split()
    for value, path in ("a/b", w / "a/b"), ("~/b", w.root / "b"), ("/b", "/b"):
        env = dict.fromkeys(names, value) | {"HOME": str(w.root)}
        done = w.must(["kiln", "build", "--quiet", "--", "printenv", *names], env=env)
        assert done.stdout.decode().split() == [str(path)] * len(names)


def test_the_launcher_makes_no_cache_for_a_relative_kiln_dir_that_it_inherits(w):
    write_two_directories(w, "kiln-cc gcc")
    done = w.must("make", env={"KILN_DIR": "cache"})
    assert b"without the cache: KILN_DIR (cache) is relative" in done.stderr
    assert caches(w) == [] and (w / "two/a.o").exists()


def test_the_launcher_uses_a_relative_kiln_dir_that_is_there(w):
    write_two_directories(w, "kiln-cc gcc")
    w.kiln_dir = w / "cache"
    assert w.counts() == {}
    assert w.must("make -s", env={"KILN_DIR": "../cache"}).stderr == b""
    assert w.counts() == {"miss": 2}


def test_the_launcher_warns_of_a_relative_root_that_it_inherits(w):
    write_two_directories(w, "kiln-cc gcc")
    done = w.must("make", env={"KILN_ROOT": "."})
    assert done.stderr.count(b"KILN_ROOT (.) is relative") == 1 and w.counts() == {"miss": 2}


@pytest.mark.parametrize("prefix", ["", "kiln build --quiet --"])
@pytest.mark.parametrize(
    "env, place",
    [
        ({"KILN_DIR": "~/cache"}, "cache"),
        ({"KILN_DIR": "", "XDG_CACHE_HOME": "relative"}, ".cache/kiln"),
    ],
)
def test_paths_that_lead_home(w, prefix, env, place):
    write_two_directories(w, "kiln-cc gcc")
    w.kiln_dir = w.root / place
    assert w.must(f"{prefix} make -s", env=env | {"HOME": str(w.root)}).stderr == b""
    assert caches(w) == [place] and w.counts() == {"miss": 2}


def test_the_launcher_finds_a_token_file_below_home(w, store):
    (w.root / "token").write_text("unasked")
    w.write("a.c", "int a;")
    env = {"KILN_REMOTE": store.url, "KILN_TOKEN_FILE": "~/token", "HOME": str(w.root)}
    assert w.must("kiln-cc gcc -c a.c", env=env | PATIENT_REMOTE).stderr == b""
    w.kiln("down")


@pytest.mark.parametrize("flags", ["", "--heap --profile"])
@pytest.mark.parametrize("kiln_dir", ["/dev/null/kiln", "/proc/kiln", "~/kiln", "/" + "x" * 5000])
def test_a_build_runs_with_an_unusable_kiln_dir(w, flags, kiln_dir):
    write_project(w)
    done = w.run(f"kiln build {flags} -- {FAILING}", env={"KILN_DIR": kiln_dir})
    assert done.returncode == 7 and b"building without Kiln" in done.stderr
    assert not (w / "~").exists()


@needs_root
def test_a_build_leaves_another_users_kiln_dir_alone(w):
    write_project(w)
    theirs = w.root / "theirs"
    (theirs / "run").mkdir(parents=True)
    os.chown(theirs / "run", NOBODY, NOBODY)
    done = w.run(f"kiln build --heap -- {FAILING}", env={"KILN_DIR": str(theirs)})
    assert done.returncode == 7 and b"belongs to another user" in done.stderr
    assert os.listdir(theirs) == ["run"]


@needs_root
@pytest.mark.parametrize(
    "options, flags",
    [
        ("size=64k,ro", ""),
        ("size=64k,nr_inodes=8", ""),
        ("size=4k", ""),
        ("size=4k", "--heap"),
        ("size=256k", "--heap"),
    ],
)
def test_a_build_runs_on_a_full_disk(w, options, flags):
    write_project(w)
    w.kiln_dir.mkdir()
    w.script(
        "script",
        f'mount -t tmpfs -o {options} none "$KILN_DIR" || exit',
        f"kiln build {flags} -- sh -c 'cat /dev/zero >$KILN_DIR/filler; make -s && exit 7'",
        "status=$?; kiln down; exit $status",
    )
    done = w.run("unshare -m ./script")
    assert done.returncode == 7 and b"kiln: " in done.stderr, done.stderr
    assert w.must("./app").stdout == b"3"


@pytest.mark.parametrize("blocks", [0, 8])
def test_a_build_runs_under_a_limit_on_the_size_of_files(w, blocks):
    done = w.run(["sh", "-c", f"ulimit -f {blocks}; kiln build -- sh -c 'exit 7'"])
    assert done.returncode == 7 and done.stderr.startswith(b"kiln: ")


def test_a_build_runs_when_nobody_reads_the_warning(w):
    reader, writer = os.pipe()
    os.close(reader)
    command = "grep -E 'Sig(Blk|Ign|Pnd)' /proc/self/status"
    for env in {}, {"KILN_DIR": "/dev/null/kiln"}:
        done = w.run(f"kiln build -- {command}", env=env, stderr=writer)
        assert (done.returncode, done.stdout) == (0, w.must(command).stdout)
    os.close(writer)
