"""Runs one command in two checkouts, and compares each run with the bare one."""

FIRST, SECOND = "vendor/one", "mine/a_longer_name"


def enter(w, name, files):
    """TOP in a text is the directory that holds all checkouts."""
    w.dir = w.root / name
    (w / ".git").mkdir(parents=True, exist_ok=True)
    for path, text in files.items():
        lines = [text] if isinstance(text, str) else text
        w.write(path, *(line.replace("TOP", str(w.root)) for line in lines))


def in_two(w, command, files, outcome, *, prepare=None, env=None, names=(FIRST, SECOND), **options):
    """Both runs give what they give bare. Returns why the second missed."""
    for name, expected in zip(names, ("miss", outcome)):
        enter(w, name, files)
        if prepare:
            prepare()
        words = [word.replace("ROOT", str(w.dir)) for word in command.split()]
        values = {key: value.replace("ROOT", str(w.dir)) for key, value in (env or {}).items()}
        # A new cache has counted nothing, and asking it would start one more program.
        if w.kiln_dir.exists():
            w.zero()
        effect = w.same_as_bare(words, env=values, **options)
        assert effect.status == 0, effect.stderr
        assert w.counts() == {expected: 1}, w.why()["causes"]
    return w.why()["causes"][0]["cause"]["text"] if outcome == "miss" else None


def changing_first(w, name):
    """The second checkout has the file as it was in the first, where it has changed since."""

    def prepare():
        if w.dir != w.root / FIRST:
            (w.root / FIRST / name).write_text(".byte 2\n" if "inc" in name else "int two;\n")

    return prepare
