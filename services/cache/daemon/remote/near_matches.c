#include "services/cache/daemon/remote/near_matches.h"

#include "libs/base/lock.h"
#include "services/cache/daemon/entry_source.h"
#include "services/cache/daemon/remote/recent_commands.h"

/* The misses that wait behind a slow store would keep `kiln cache why` waiting. */
#define MAX_WAIT_NS (5 * NS_PER_SECOND)

enum {
    THREAD_COUNT = 4,
    MAX_QUESTIONS = 256,
};

enum question_state {
    QUESTION_WAITING,
    QUESTION_ASKED, /* it belongs to a thread, but for `log` and `held` */
    QUESTION_ANSWERED,
};

struct question {
    enum question_state state;
    int64_t start_ns;
    struct digest command_key;
    struct digest record_key;
    struct buffer item;
    char operand[PATH_MAX];
    struct cause answer;
    struct miss_log *log; /* set once its miss is held */
    struct buffer held;
};

struct near_matches {
    struct remote *remote;
    pthread_mutex_t mutex; /* guards all below */
    pthread_cond_t changed;
    struct question *questions[MAX_QUESTIONS]; /* or NULL */
    bool is_stopping;
    size_t idle_count;
    size_t thread_count;
    pthread_t threads[THREAD_COUNT];
};

int near_matches_new(struct remote *remote, struct near_matches **ret) {
    struct near_matches *matches = malloc(sizeof(*matches));
    if (!matches)
        return -ENOMEM;
    *matches = (struct near_matches){remote, PTHREAD_MUTEX_INITIALIZER,
                                     .changed = PTHREAD_COND_INITIALIZER};
    *ret = matches;
    return 0;
}

/* Logs its miss, if that is held. */
static void question_cleanup(struct question **place) {
    struct question *question = MOVE(*place);
    if (!question)
        return;
    if (question->log)
        miss_log_release(question->log, buffer_span(&question->held), &question->answer);
    buffer_cleanup(&question->item);
    buffer_cleanup(&question->held);
    free(question);
}

/* With the mutex held. NULL if none is in that state. */
static struct question **find_oldest(struct near_matches *matches, enum question_state state) {
    struct question **oldest = NULL;
    for (struct question **at = matches->questions; at < matches->questions + MAX_QUESTIONS; at++)
        if (*at && (*at)->state == state && (!oldest || (*at)->start_ns < (*oldest)->start_ns))
            oldest = at;
    return oldest;
}

static struct question **await_question(struct near_matches *matches) {
    HOLD(&matches->mutex);
    while (!matches->is_stopping) {
        struct question **place = find_oldest(matches, QUESTION_WAITING);
        if (place) {
            (*place)->state = QUESTION_ASKED;
            return place;
        }
        matches->idle_count++;
        pthread_cond_wait(&matches->changed, &matches->mutex);
        matches->idle_count--;
    }
    return NULL;
}

static void answer(struct remote *remote, struct question *question) {
    struct reapi reapi;
    AUTO(buffer) struct buffer list = {0};
    if (clock_monotonic_ns() - question->start_ns > MAX_WAIT_NS ||
        remote_begin(remote, &reapi, &(struct error){0}) < 0 ||
        recent_commands_get(&reapi, &question->record_key, &list) < 0)
        return;
    question->answer = recent_commands_explain(buffer_span(&list), buffer_span(&question->item),
                                               question->operand);
}

static void *work(void *argument) {
    struct near_matches *matches = argument;
    for (struct question **place; (place = await_question(matches));) {
        answer(matches->remote, *place);
        HOLD(&matches->mutex);
        (*place)->state = QUESTION_ANSWERED;
        if ((*place)->log)
            question_cleanup(place);
    }
    return NULL;
}

/* With the mutex held. A run that was not stored has left its answer, which then makes way. */
static struct question **find_room(struct near_matches *matches) {
    for (struct question **at = matches->questions; at < matches->questions + MAX_QUESTIONS; at++)
        if (!*at)
            return at;
    return find_oldest(matches, QUESTION_ANSWERED);
}

void near_matches_ask(struct near_matches *matches, const struct search *search) {
    AUTO(question) struct question *question = calloc(1, sizeof(*question));
    if (!question || !recent_commands_describe(search, &question->record_key, &question->item))
        return;
    question->start_ns = clock_monotonic_ns();
    question->command_key = query_key(&search->query, search->query.command);
    if (!query_locate_operand(&search->query, question->operand))
        strcpy(question->operand, "the standard input");
    HOLD(&matches->mutex);
    if (matches->idle_count == 0 && matches->thread_count < THREAD_COUNT)
        matches->thread_count +=
            pthread_create(&matches->threads[matches->thread_count], NULL, work, matches) == 0;
    struct question **place = matches->thread_count > 0 ? find_room(matches) : NULL;
    if (!place)
        return;
    question_cleanup(place);
    *place = MOVE(question);
    pthread_cond_signal(&matches->changed);
}

/* With the mutex held. */
static struct question **find_latest(struct near_matches *matches, const struct digest *key) {
    struct question **latest = NULL;
    for (struct question **at = matches->questions; at < matches->questions + MAX_QUESTIONS; at++)
        if (*at && !(*at)->log && digest_equal(&(*at)->command_key, key) &&
            (!latest || (*at)->start_ns > (*latest)->start_ns))
            latest = at;
    return latest;
}

void near_matches_log_miss(struct near_matches *matches, const struct search *search,
                           struct miss_log *log, struct miss *miss, const struct result *result) {
    struct digest key = query_key(&search->query, search->query.command);
    HOLD(&matches->mutex);
    struct question **place = find_latest(matches, &key);
    if (place && (*place)->state != QUESTION_ANSWERED) {
        (*place)->log = log;
        miss_log_hold(log, miss, result, &(*place)->held);
        return;
    }
    if (place) {
        miss->cause = (*place)->answer;
        question_cleanup(place);
    }
    miss_log_add(log, miss, result);
}

void near_matches_free(struct near_matches *matches) {
    if (!matches)
        return;
    pthread_mutex_lock(&matches->mutex);
    matches->is_stopping = true;
    pthread_cond_broadcast(&matches->changed);
    pthread_mutex_unlock(&matches->mutex);
    for (size_t i = 0; i < matches->thread_count; i++)
        pthread_join(matches->threads[i], NULL);
    for (size_t i = 0; i < MAX_QUESTIONS; i++)
        question_cleanup(&matches->questions[i]);
    free(matches);
}
