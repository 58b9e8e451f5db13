/* Goes in front of nss_wrapper, which rereads its hosts file under the feet of other threads. */
#include <dlfcn.h>
#include <netdb.h>
#include <pthread.h>

int getaddrinfo(const char *name, const char *service, const struct addrinfo *req,
                struct addrinfo **pai) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    __typeof__(&getaddrinfo) next = dlsym(RTLD_NEXT, "getaddrinfo");
    pthread_mutex_lock(&lock);
    int status = next(name, service, req, pai);
    pthread_mutex_unlock(&lock);
    return status;
}
