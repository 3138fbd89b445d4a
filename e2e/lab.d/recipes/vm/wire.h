/* What on.c and serve.c say to each other, over one TCP connection for each command.
 *
 * The caller sends a frame of the command's words, each ending in a zero byte, and then its input as it
 * is. It gets frames of output, and a last one with the exit code. Both ends are x86-64. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PORT 514
#define CHUNK 65536

enum kind { WORDS, OUTPUT = STDOUT_FILENO, ERRORS = STDERR_FILENO, EXIT };

struct frame {
    uint32_t kind;
    uint32_t size; /* Of the bytes that follow. */
};

static bool read_all(int from, void *buffer, size_t size)
{
    for (char *next = buffer; size > 0;) {
        ssize_t count = read(from, next, size);
        if (count <= 0)
            return false;
        next += count;
        size -= count;
    }
    return true;
}

static bool write_all(int to, const void *buffer, size_t size)
{
    for (const char *next = buffer; size > 0;) {
        ssize_t count = write(to, next, size);
        if (count < 0)
            return false;
        next += count;
        size -= count;
    }
    return true;
}

static bool send_frame(int peer, enum kind kind, const void *bytes, size_t size)
{
    struct frame frame = {.kind = kind, .size = size};
    return send(peer, &frame, sizeof frame, MSG_MORE) == sizeof frame && write_all(peer, bytes, size);
}

/* Copies until either side ends. */
static void copy(int from, int to)
{
    char buffer[CHUNK];
    ssize_t count;
    do
        count = read(from, buffer, sizeof buffer);
    while (count > 0 && write_all(to, buffer, count));
}

static struct sockaddr_in address_of(const char *text)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(PORT)};
    if (!inet_aton(text, &address.sin_addr))
        errx(2, "'%s' is no address", text);
    return address;
}

/* A descriptor that becomes readable when the process ends. */
static int watch_process(pid_t pid)
{
    int descriptor = syscall(SYS_pidfd_open, pid, 0);
    if (descriptor < 0)
        err(1, "cannot watch process %d", pid);
    return descriptor;
}
