/* serve CALLER_ADDRESS: runs the commands that on.c sends from that address.
 * It uses no shell, since under emulation each program takes tens of milliseconds to start. */
#include "wire.h"

#include <argz.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

enum { READ, WRITE };

static int peer, pipes[3][2];

static char **receive_words(void)
{
    struct frame frame;
    if (!read_all(peer, &frame, sizeof frame))
        exit(1);
    char *bytes = malloc(frame.size);
    if (!bytes || !read_all(peer, bytes, frame.size))
        exit(1);
    char **words = calloc(argz_count(bytes, frame.size) + 1, sizeof *words);
    if (!words)
        exit(1);
    argz_extract(bytes, frame.size, words);
    return words;
}

/* Executes the words as `env -i` does: leading NAME=VALUE words form the environment. */
static _Noreturn void become(char **words)
{
    setsid();
    signal(SIGPIPE, SIG_DFL);
    for (int stream = 0; stream < 3; stream++)
        dup2(pipes[stream][stream == STDIN_FILENO ? READ : WRITE], stream);
    clearenv();
    while (words[1] && strchr(*words, '='))
        putenv(*words++);
    execvp(*words, words);
    err(errno == ENOENT ? 127 : 126, "%s", *words);
}

static void *receive_input(void *unused)
{
    copy(peer, pipes[STDIN_FILENO][WRITE]);
    close(pipes[STDIN_FILENO][WRITE]);
    return unused;
}

/* Sends what the pipe holds now, and returns whether there was anything to send. */
static bool send_output(enum kind stream)
{
    char bytes[CHUNK];
    int held = 0;
    ioctl(pipes[stream][READ], FIONREAD, &held);
    for (int left = held; left > 0;) {
        ssize_t count = read(pipes[stream][READ], bytes, sizeof bytes);
        if (count <= 0 || !send_frame(peer, stream, bytes, count))
            break;
        left -= count;
    }
    return held > 0;
}

/* Returns when the command has ended, even if it has left children that hold its output. */
static void relay_output(pid_t command)
{
    enum { CALLER, COMMAND = ERRORS + 1 };
    struct pollfd watched[] = {
        [CALLER] = {.fd = peer},
        [OUTPUT] = {.fd = pipes[OUTPUT][READ], .events = POLLIN},
        [ERRORS] = {.fd = pipes[ERRORS][READ], .events = POLLIN},
        [COMMAND] = {.fd = watch_process(command), .events = POLLIN},
    };
    while (!watched[COMMAND].revents) {
        if (poll(watched, COMMAND + 1, -1) < 0)
            continue;
        if (watched[CALLER].revents) {
            kill(command, SIGKILL); /* It may not have its own group yet. */
            kill(-command, SIGKILL);
            exit(1);
        }
        for (int stream = OUTPUT; stream <= ERRORS; stream++)
            if (!send_output(stream) && watched[stream].revents)
                watched[stream].fd = -1;
    }
}

static _Noreturn void serve(void)
{
    char **words = receive_words();
    signal(SIGCHLD, SIG_DFL);
    for (int stream = 0; stream < 3; stream++)
        if (pipe2(pipes[stream], O_CLOEXEC) < 0)
            err(1, "pipe");
    pid_t command = fork();
    if (command < 0)
        err(1, "fork");
    if (command == 0)
        become(words);
    for (int stream = 0; stream < 3; stream++)
        close(pipes[stream][stream == STDIN_FILENO ? READ : WRITE]);

    pthread_t thread;
    pthread_create(&thread, NULL, receive_input, NULL);
    relay_output(command);

    int status;
    waitpid(command, &status, 0);
    unsigned char code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    send_frame(peer, EXIT, &code, 1);
    /* Closing first, with input unread, would reset the connection and lose what is still on its way. */
    poll(&(struct pollfd){.fd = peer}, 1, -1);
    exit(0);
}

int main(int argc, char **argv)
{
    program_invocation_short_name = "lab";
    if (argc != 2)
        errx(2, "usage: serve CALLER_ADDRESS");
    struct sockaddr_in allowed = address_of(argv[1]), own = address_of("0.0.0.0");
    int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (bind(listener, (struct sockaddr *)&own, sizeof own) < 0 || listen(listener, SOMAXCONN) < 0)
        err(1, "cannot listen on port %d", PORT);
    signal(SIGCHLD, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);

    for (;;) {
        struct sockaddr_in caller;
        peer = accept4(listener, (struct sockaddr *)&caller, &(socklen_t){sizeof caller}, SOCK_CLOEXEC);
        if (peer < 0)
            continue;
        if (caller.sin_addr.s_addr == allowed.sin_addr.s_addr && fork() == 0) {
            close(listener);
            serve();
        }
        close(peer);
    }
}
