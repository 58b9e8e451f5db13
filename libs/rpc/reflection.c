#include <grpc/status.h>
#include <string.h>

#include "grpc/reflection/v1/reflection.rpc.h"
#include "grpc/reflection/v1alpha/reflection.rpc.h"
#include "libs/base/arena.h"
#include "libs/rpc/standard.h"

#define TYPE(name) Grpc__Reflection__V1__##name
#define INIT(name) GRPC__REFLECTION__V1__##name##__INIT
#define ASKS(name) GRPC__REFLECTION__V1__SERVER_REFLECTION_REQUEST__MESSAGE_REQUEST_##name
#define GIVES(name) GRPC__REFLECTION__V1__SERVER_REFLECTION_RESPONSE__MESSAGE_RESPONSE_##name

/* A response, with all that it points to. */
struct answer {
    TYPE(ServerReflectionResponse) response;
    TYPE(FileDescriptorResponse) files;
    TYPE(ListServiceResponse) services;
    TYPE(ExtensionNumberResponse) extensions;
    TYPE(ErrorResponse) error;
    struct arena arena;
};

static bool has_symbol(const struct rpc_proto_file *file, const char *name) {
    for (const char *const *symbol = file->symbols; *symbol; symbol++)
        if (strcmp(*symbol, name) == 0)
            return true;
    return false;
}

static bool has_name(const struct rpc_proto_file *file, const char *name) {
    return strcmp(file->name, name) == 0;
}

/* The number of files in `*ret`: the match comes last, after the imports that it may need. */
static size_t find_file(const struct rpc_server *server, const char *name,
                        bool (*matches)(const struct rpc_proto_file *, const char *),
                        const struct rpc_proto_file **ret) {
    const struct rpc_service *service;
    for (size_t i = 0; (service = rpc_server_service(server, i)); i++) {
        for (size_t j = 0; j < service->file_count; j++) {
            if (matches(&service->files[j], name)) {
                *ret = service->files;
                return j + 1;
            }
        }
    }
    return 0;
}

static int answer_error(struct answer *answer, grpc_status_code status, const char *message) {
    answer->error.error_code = status;
    answer->error.error_message = (char *)message;
    answer->response.message_response_case = GIVES(ERROR_RESPONSE);
    answer->response.error_response = &answer->error;
    return 0;
}

static int answer_file(struct answer *answer, const struct rpc_server *server, const char *name,
                       bool (*matches)(const struct rpc_proto_file *, const char *)) {
    const struct rpc_proto_file *files;
    size_t count = find_file(server, name, matches, &files);
    if (count == 0)
        return answer_error(answer, GRPC_STATUS_NOT_FOUND, "no such file or symbol");
    ProtobufCBinaryData *list = arena_new_array(&answer->arena, count, sizeof(*list));
    if (!list)
        return -ENOMEM;
    for (size_t i = 0; i < count; i++)
        list[count - 1 - i] =
            (ProtobufCBinaryData){files[i].descriptor_size, (uint8_t *)files[i].descriptor};
    answer->files.n_file_descriptor_proto = count;
    answer->files.file_descriptor_proto = list;
    answer->response.message_response_case = GIVES(FILE_DESCRIPTOR_RESPONSE);
    answer->response.file_descriptor_response = &answer->files;
    return 0;
}

static int answer_services(struct answer *answer, const struct rpc_server *server) {
    size_t count = 0;
    while (rpc_server_service(server, count))
        count++;
    TYPE(ServiceResponse) *rows = arena_new_array(&answer->arena, count, sizeof(*rows));
    answer->services.service = arena_new_array(&answer->arena, count, sizeof(void *));
    if (!rows || !answer->services.service)
        return -ENOMEM;
    for (size_t i = 0; i < count; i++) {
        rows[i] = (TYPE(ServiceResponse))INIT(SERVICE_RESPONSE);
        rows[i].name = (char *)rpc_server_service(server, i)->name;
        answer->services.service[answer->services.n_service++] = &rows[i];
    }
    answer->response.message_response_case = GIVES(LIST_SERVICES_RESPONSE);
    answer->response.list_services_response = &answer->services;
    return 0;
}

/* proto3 has no extensions, so a known type has an empty list. */
static int answer_extensions(struct answer *answer, const struct rpc_server *server, char *type) {
    const struct rpc_proto_file *files;
    if (find_file(server, type, has_symbol, &files) == 0)
        return answer_error(answer, GRPC_STATUS_NOT_FOUND, "no such type");
    answer->extensions.base_type_name = type;
    answer->response.message_response_case = GIVES(ALL_EXTENSION_NUMBERS_RESPONSE);
    answer->response.all_extension_numbers_response = &answer->extensions;
    return 0;
}

static int fill_answer(struct answer *answer, const struct rpc_server *server,
                       const TYPE(ServerReflectionRequest) * request) {
    answer->response.valid_host = request->host;
    answer->response.original_request = (TYPE(ServerReflectionRequest) *)request;
    switch (request->message_request_case) {
    case ASKS(FILE_BY_FILENAME):
        return answer_file(answer, server, request->file_by_filename, has_name);
    case ASKS(FILE_CONTAINING_SYMBOL):
        return answer_file(answer, server, request->file_containing_symbol, has_symbol);
    case ASKS(LIST_SERVICES):
        return answer_services(answer, server);
    case ASKS(ALL_EXTENSION_NUMBERS_OF_TYPE):
        return answer_extensions(answer, server, request->all_extension_numbers_of_type);
    case ASKS(FILE_CONTAINING_EXTENSION):
        return answer_error(answer, GRPC_STATUS_NOT_FOUND, "no such extension");
    default:
        return answer_error(answer, GRPC_STATUS_INVALID_ARGUMENT, "the request asks for nothing");
    }
}

static int serve(struct rpc_call *call, struct error *err) {
    const TYPE(ServerReflectionRequest) * request;
    int r;
    while ((r = grpc_reflection_v1_server_reflection_server_reflection_info_receive(call, &request,
                                                                                    err)) > 0) {
        struct answer answer = {
            .response = INIT(SERVER_REFLECTION_RESPONSE),
            .files = INIT(FILE_DESCRIPTOR_RESPONSE),
            .services = INIT(LIST_SERVICE_RESPONSE),
            .extensions = INIT(EXTENSION_NUMBER_RESPONSE),
            .error = INIT(ERROR_RESPONSE),
        };
        r = fill_answer(&answer, rpc_call_context(call), request);
        if (r >= 0)
            r = grpc_reflection_v1_server_reflection_server_reflection_info_send(
                call, &answer.response, err);
        arena_cleanup(&answer.arena);
        if (r < 0)
            break;
    }
    return r;
}

int rpc_add_reflection(struct rpc_server *server, struct error *err) {
    static const struct grpc_reflection_v1_server_reflection_handlers handlers = {serve};
    struct rpc_service v1 = grpc_reflection_v1_server_reflection_bind(&handlers, server);
    v1.access = RPC_ACCESS_READ;
    int r = rpc_server_add(server, v1, err);
    if (r < 0)
        return r;

    /* The versions differ in name only, so v1's method serves under v1alpha's path. */
    static struct rpc_method alias;
    struct rpc_service v1alpha = grpc_reflection_v1alpha_server_reflection_bind(NULL, server);
    if (!alias.path) {
        alias = v1.methods[0];
        alias.path = v1alpha.methods[0].path;
    }
    v1alpha.access = RPC_ACCESS_READ;
    v1alpha.methods = &alias;
    v1alpha.handlers = &handlers;
    return rpc_server_add(server, v1alpha, err);
}
