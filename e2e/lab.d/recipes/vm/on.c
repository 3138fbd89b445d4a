/* on ADDRESS QEMU_PID [NAME=VALUE...] COMMAND...: runs a command in desk-vm, through serve.c. */
#include "wire.h"

#include <argz.h>

static int peer;

static void connect_to(const char *text)
{
    struct sockaddr_in address = address_of(text);
    peer = socket(AF_INET, SOCK_STREAM, 0);
    setsockopt(peer, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    /* However this process ends, the server gets a reset, which it can tell from the end of the input. */
    setsockopt(peer, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));

    /* Only connecting has a time limit: a command may outlast any sleep of the machine. */
    setsockopt(peer, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){.tv_sec = 5}, sizeof(struct timeval));
    if (connect(peer, (struct sockaddr *)&address, sizeof address) < 0)
        errx(1, "desk-vm does not answer; if it is asleep, 'e2e/lab vm monitor system_wakeup' wakes it");
    setsockopt(peer, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){0}, sizeof(struct timeval));
}

static void *send_input(void *unused)
{
    /* A write after the server has closed the connection must not kill this process before the exit code is read. */
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGPIPE);
    /* Reading from a terminal in the background must not stop this process either. */
    sigaddset(&signals, SIGTTIN);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);

    copy(STDIN_FILENO, peer);
    shutdown(peer, SHUT_WR);
    return unused;
}

/* Exits when QEMU does, because a virtual machine that is switched off does not close its connections. */
static void *end_with_qemu(void *pid)
{
    poll(&(struct pollfd){.fd = watch_process(atoi(pid)), .events = POLLIN}, 1, -1);
    errx(1, "desk-vm was powered off");
}

int main(int argc, char **argv)
{
    char *words, bytes[CHUNK];
    size_t size;
    pthread_t thread;
    struct frame frame;

    program_invocation_short_name = "lab";
    if (argc < 4)
        errx(2, "usage: on ADDRESS QEMU_PID [NAME=VALUE...] COMMAND...");
    connect_to(argv[1]);
    if (argz_create(argv + 3, &words, &size) != 0 || !send_frame(peer, WORDS, words, size))
        err(1, "cannot send the command to desk-vm");
    pthread_create(&thread, NULL, send_input, NULL);
    pthread_create(&thread, NULL, end_with_qemu, argv[2]);

    while (read_all(peer, &frame, sizeof frame) && frame.size <= CHUNK && read_all(peer, bytes, frame.size)) {
        if (frame.kind == EXIT)
            return (unsigned char)bytes[0];
        if (!write_all(frame.kind, bytes, frame.size))
            err(1, "cannot pass the command's output on");
    }
    errx(1, "desk-vm hung up before the command ended");
}
