#include "services/cache/launcher/other_cache_settings.h"

#include <errno.h>
#include <fcntl.h>
#include <pwd.h>

#include "libs/base/cleanup.h"
#include "libs/base/file.h"
#include "libs/base/text.h"

#define BLANKS " \t\r"

enum {
    MAX_FILE_BYTES = 1 << 20,
};

/* These decide only where and whether ccache keeps a result, and what it logs. */
static const struct {
    const char *key;
    const char *variable; /* after CCACHE_, or after CCACHE_NO for a switch */
} harmless[] = {
    {"cache_dir", "DIR"},
    {"cache_dir_levels", "NLEVELS"},
    {"ceiling_dirs", "CEILING_DIRS"},
    {"ceiling_markers", "CEILING_MARKERS"},
    {"compiler_check", "COMPILERCHECK"},
    {"compiler_type", "COMPILERTYPE"},
    {"compression", "COMPRESS"},
    {"compression_level", "COMPRESSLEVEL"},
    {"debug", "DEBUG"},
    {"debug_dir", "DEBUGDIR"},
    {"debug_level", "DEBUGLEVEL"},
    {"depend_mode", "DEPEND"},
    {"direct_mode", "DIRECT"},
    {"disable", "DISABLE"},
    {"extra_files_to_hash", "EXTRAFILES"},
    {"file_clone", "FILECLONE"},
    {"hard_link", "HARDLINK"},
    {"hash_dir", "HASHDIR"},
    {"ignore_headers_in_manifest", "IGNOREHEADERS"},
    {"ignore_options", "IGNOREOPTIONS"},
    {"inode_cache", "INODECACHE"},
    {"keep_comments_cpp", "COMMENTS"},
    {"limit_multiple", "LIMIT_MULTIPLE"},
    {"log_file", "LOGFILE"},
    {"max_files", "MAXFILES"},
    {"max_size", "MAXSIZE"},
    {"namespace", "NAMESPACE"},
    {"pch_external_checksum", "PCH_EXTSUM"},
    {"read_only", "READONLY"},
    {"read_only_direct", "READONLY_DIRECT"},
    {"recache", "RECACHE"},
    {"remote_only", "REMOTE_ONLY"},
    {"remote_storage", "REMOTE_STORAGE"},
    {"reshare", "RESHARE"},
    {"safe_dirs", "SAFE_DIRS"},
    {"secondary_storage", "SECONDARY_STORAGE"},
    {"sloppiness", "SLOPPINESS"},
    {"stats", "STATS"},
    {"stats_log", "STATSLOG"},
    {"temporary_dir", "TEMPDIR"},
};

static bool is_harmless_setting(const char *key, const char *value) {
    for (size_t i = 0; i < ARRAY_SIZE(harmless); i++)
        if (strcmp(key, harmless[i].key) == 0)
            return true;
    if (strcmp(key, "run_second_cpp") == 0)
        return strcmp(value, "true") == 0;
    bool is_prefix = strcmp(key, "prefix_command") == 0 || strcmp(key, "prefix_command_cpp") == 0;
    return !*value ||
           (is_prefix && !strchr(value, ' ') && strcmp(path_basename(value), "kiln-cc") == 0);
}

/* `entry` is NAME=VALUE, after CCACHE_. */
static bool is_harmless_variable(const char *entry) {
    /* The files that the first two name are read. */
    static const char *const others[] = {"CONFIGPATH=*", "CONFIGPATH2=*", "CPP2=*", NULL};
    const char *negated = text_after(entry, "NO") ?: entry;
    for (size_t i = 0; i < ARRAY_SIZE(harmless); i++)
        if (*(text_after(negated, harmless[i].variable) ?: "") == '=')
            return true;
    const char *prefix = text_after(entry, "PREFIX=") ?: text_after(entry, "PREFIX_CPP=");
    if (prefix)
        return is_harmless_setting("prefix_command", prefix);
    /* An empty value turns a switch on, and gives these their defaults. */
    static const char *const unset[] = {"BASEDIR=", "COMPILER=", "CC=", "PATH=", NULL};
    return text_matches_any(entry, others) || text_matches_any(entry, unset);
}

static char *trim(char *text) {
    text += strspn(text, BLANKS);
    for (size_t length = strlen(text); length > 0 && strchr(BLANKS, text[length - 1]);)
        text[--length] = '\0';
    return text;
}

/* `line` is KEY = VALUE, and is cut up. A cache_dir goes to `ret_cache_dir` unless that is NULL. */
static bool is_harmless_line(char *line, char *ret_cache_dir) {
    line = trim(line);
    if (!*line || *line == '#')
        return true;
    char *equals = strchr(line, '=');
    if (!equals)
        return false;
    *equals = '\0';
    const char *key = trim(line);
    const char *value = trim(equals + 1);
    /* ccache would expand the variables in it, and read the settings in that directory. */
    if (ret_cache_dir && strcmp(key, "cache_dir") == 0)
        return !strchr(value, '$') && path_format(ret_cache_dir, "%s", value) == 0;
    return is_harmless_setting(key, value);
}

/* Gives the text, which is empty if there is no such file. Returns false if it cannot be read. */
static bool read_settings(const char *directory, const char *name, struct buffer *ret) {
    char path[PATH_MAX];
    if (directory && path_format(path, "%s%s", directory, name) < 0)
        return false;
    int r = directory ? file_read(AT_FDCWD, path, MAX_FILE_BYTES, ret) : 0;
    buffer_append(ret, "", 1);
    return (r >= 0 || r == -ENOENT || r == -ENOTDIR) && !ret->failed;
}

/* The file's path is `directory`, which may be NULL, and then `name`. */
static bool is_harmless_file(const char *directory, const char *name, char *ret_cache_dir) {
    AUTO(buffer) struct buffer text = {0};
    if (!read_settings(directory, name, &text))
        return false;
    for (char *rest = (char *)text.data, *line; (line = strsep(&rest, "\n"));)
        if (!is_harmless_line(line, ret_cache_dir))
            return false;
    return true;
}

/* A system's file may move the cache, and with it the user's file. */
static bool is_harmless_system_file(const char *directory, const char *name) {
    char cache_dir[PATH_MAX] = "";
    return is_harmless_file(directory, name, cache_dir) &&
           (!*cache_dir || is_harmless_file(cache_dir, "/ccache.conf", NULL));
}

static bool are_harmless_system_files(const char *program) {
    if (getenv("CCACHE_CONFIGPATH2"))
        return is_harmless_system_file(getenv("CCACHE_CONFIGPATH2"), "");
    char prefix[PATH_MAX];
    path_format(prefix, "%s", program);
    path_go_up(prefix);
    path_go_up(prefix);
    return is_harmless_system_file("/etc", "/ccache.conf") &&
           is_harmless_system_file("/usr/local/etc", "/ccache.conf") &&
           is_harmless_system_file(prefix, "/etc/ccache.conf");
}

static const char *home_directory(void) {
    const char *home = getenv("HOME");
    const struct passwd *user = home ? NULL : getpwuid(getuid());
    return user ? user->pw_dir : home;
}

static bool are_harmless_user_files(void) {
    const char *directory = getenv("CCACHE_DIR");
    if (directory && *directory)
        return is_harmless_file(directory, "/ccache.conf", NULL);
    const char *home = home_directory();
    return is_harmless_file(home, "/.ccache/ccache.conf", NULL) &&
           is_harmless_file(home, "/.config/ccache/ccache.conf", NULL) &&
           is_harmless_file(getenv("XDG_CONFIG_HOME"), "/ccache/ccache.conf", NULL);
}

/* The newest versions also look in the working directory, and above it. */
static bool are_harmless_project_files(void) {
    char directory[PATH_MAX];
    if (!getcwd(directory, sizeof(directory)) || directory[0] != '/')
        return false;
    do {
        if (!is_harmless_file(directory, "/ccache.conf", NULL))
            return false;
    } while (path_go_up(directory));
    return true;
}

static bool is_harmless_word(const char *word) {
    char line[PATH_MAX];
    char cache_dir[PATH_MAX] = "";
    return path_format(line, "%s", word) == 0 && is_harmless_line(line, cache_dir) &&
           (!*cache_dir || is_harmless_file(cache_dir, "/ccache.conf", NULL));
}

bool ccache_settings_are_harmless(const char *program, char *const *words, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!is_harmless_word(words[i]))
            return false;
    for (char **entry = environ; *entry; entry++) {
        const char *rest = text_after(*entry, "CCACHE_");
        if (rest && !is_harmless_variable(rest))
            return false;
    }
    if (!are_harmless_project_files())
        return false;
    if (getenv("CCACHE_CONFIGPATH"))
        return is_harmless_file(getenv("CCACHE_CONFIGPATH"), "", NULL);
    return are_harmless_system_files(program) && are_harmless_user_files();
}

static bool names_no_scheduler(const char *directory, const char *name) {
    AUTO(buffer) struct buffer text = {0};
    return read_settings(directory, name, &text) &&
           !span_contains(buffer_span(&text), "scheduler_url");
}

bool sccache_settings_are_harmless(void) {
    for (char **entry = environ; *entry; entry++)
        if (text_after(*entry, "SCCACHE_DIST"))
            return false;
    if (getenv("SCCACHE_CONF"))
        return names_no_scheduler(getenv("SCCACHE_CONF"), "");
    return names_no_scheduler(home_directory(), "/.config/sccache/config") &&
           names_no_scheduler(getenv("XDG_CONFIG_HOME"), "/sccache/config");
}
