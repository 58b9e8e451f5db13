/* What commands share: the connection, operands, answers in pages, and names on a terminal. */
#pragma once

#include "cli/command.h"
#include "libs/rpc/client.h"

/* KILN_GATEWAY, or NULL. */
const char *find_gateway(void);
/* To kiln-NAME of this machine, which it starts if need be. */
int connect_to_local(const struct options *options, const char *name, struct rpc_client **ret,
                     struct error *err);
/* To the URL in `variable`, or else to that. */
int connect_by_variable(const struct options *options, const char *variable, const char *name,
                        struct rpc_client **ret, struct error *err);
/* By KILN_GATEWAY. */
int connect_to_service(const struct options *options, const char *name, struct rpc_client **ret,
                       struct error *err);

/* Checks the number of operands. `what` completes "name ...". */
int expect_operands(const struct options *options, size_t min, size_t max, const char *what,
                    struct error *err);

typedef int stream_starter(struct rpc_client *client, struct rpc_stream **ret, struct error *err);
/* A negative result ends the call, and is passed on. */
typedef int page_reader(void *context, const void *page, struct error *err);

/* Makes a call whose answer is a stream of pages. */
int read_pages(struct rpc_client *client, stream_starter *start, const ProtobufCMessage *request,
               page_reader *read, void *context, struct error *err);
/* Into a struct json_pages. */
page_reader read_json_page;

/* Where an export goes. Start with `fd` at -1. AUTO(export_file) closes one. */
struct export_file {
    const char *path; /* NULL or "-" for standard output */
    int fd;
};
void export_file_cleanup(struct export_file *file);
bool export_file_is_terminal(const struct export_file *file);
/* It is opened at the first write, so that a mistyped id harms no file. */
int export_file_write(struct export_file *file, struct span bytes, struct error *err);

/* A recording's words may hold control characters, which are shown as '?'. */
void print_name(const char *name, FILE *out);
/* The same, cut short. */
void print_short_name(const char *name, FILE *out);
/* On stderr. */
void print_list_warnings(char *const *warnings, size_t count);
