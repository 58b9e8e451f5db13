"""A project of many small files, each of which compiles in less than a round trip to the store."""

from pathlib import Path

from job_projects import Project, Sources

NAME = "small"
MAKEFILE = """\
all: $(patsubst src/%.c,build/%.o,$(sort $(wildcard src/*.c)))
build/%.o: src/%.c
\t$(CC) -O2 -c $< -o $@
"""
HEADER = "#include <stdint.h>\nuint32_t mix(uint32_t value);\n"
SOURCE = '#include "common.h"\nuint32_t f{0}(uint32_t value) {{ return mix(value) * {0}; }}\n'


def small_files(directory: Path, count: int) -> Project:
    """Its sources are written to `directory` when they are fetched."""

    def write(unused: Path) -> Sources:
        (directory / "src").mkdir(parents=True)
        (directory / "Makefile").write_text(MAKEFILE)
        (directory / "src/common.h").write_text(HEADER)
        for index in range(count):
            (directory / f"src/f{index:05}.c").write_text(SOURCE.format(index))
        return Sources(directory)

    def job(compiler: str) -> str:
        return f"mkdir build && make -r -s -j2 CC='{compiler}'"

    return Project(
        NAME,
        write,
        bare=job("gcc"),
        kiln=job("kiln-cc gcc"),
        peer=job("ccache gcc"),
        outputs=["*.o"],
        steps=["make *"],
        again="make -r -s",
        edited="src/f00000.c",
    )
