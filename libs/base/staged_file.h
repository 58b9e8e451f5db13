/* A file that appears whole or not at all: write to `fd`, then commit. AUTO(staged_file) rolls back
 * one that was not committed. Nothing is synced, so formats must carry a checksum. */
#pragma once

#include <limits.h>
#include <sys/types.h>

/* Zero is a file that is not open. */
struct staged_file {
    int dir_fd;
    int fd; /* open for reading and writing */
    char path[PATH_MAX];
};

/* Paths are relative to `dir_fd`. `staging` is a directory on the destination's file system. */
int staged_file_open(struct staged_file *file, int dir_fd, const char *staging, mode_t mode);
/* Stages a hard link to `source` instead. `fd` is -1. */
int staged_file_link(struct staged_file *file, int dir_fd, const char *staging, const char *source);
/* Replaces any file at `path`, with no moment at which there is none. */
int staged_file_commit(struct staged_file *file, const char *path);
/* The same three for files and directories that only their owner can open, and that make missing
 * directories. So removing any under a running program does it no harm. */
int staged_file_open_deep(struct staged_file *file, int dir_fd, const char *staging);
int staged_file_link_deep(struct staged_file *file, int dir_fd, const char *staging,
                          const char *source);
int staged_file_commit_deep(struct staged_file *file, const char *path);

void staged_file_cleanup(struct staged_file *file);
