/* An LD_PRELOAD library that stands in for the name servers, so that no query leaves the process.
 * Every name is 127.0.0.1. While the file SLOW_DNS_FILE exists, a lookup appends its name to it
 * and takes 20 seconds. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
                struct addrinfo **found) {
    int fd = open(getenv("SLOW_DNS_FILE"), O_WRONLY | O_APPEND | O_CLOEXEC);
    if (fd >= 0) {
        dprintf(fd, "%s\n", name);
        close(fd);
        sleep(20);
    }
    __typeof__(&getaddrinfo) real = dlsym(RTLD_NEXT, "getaddrinfo");
    return real("127.0.0.1", service, hints, found);
}
