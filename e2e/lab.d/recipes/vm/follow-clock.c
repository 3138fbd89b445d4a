/* follow-clock ADDRESS: keeps desk-vm's clock at that of the machine, whose kernel answers ICMP timestamp
 * requests with the time of day. At boot and after a sleep, the hardware clock gives only whole seconds. */
#include <arpa/inet.h>
#include <err.h>
#include <netinet/in_systm.h>
#include <netinet/ip_icmp.h>
#include <poll.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

/* Times are in microseconds. */
#define SECOND 1000000L
#define DAY (86400 * SECOND)
#define PATIENCE 20000 /* A slower answer is too imprecise to use. */
#define RESOLUTION 1000
#define INTERVAL (10 * SECOND)

static long now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    return time.tv_sec * SECOND + time.tv_nsec / 1000;
}

static struct timespec timespec_of(long time)
{
    return (struct timespec){.tv_sec = time / SECOND, .tv_nsec = time % SECOND * 1000};
}

/* Asks for the time once, and steps the clock if it is certainly wrong. Returns false if no answer came in time. */
static bool correct(int machine)
{
    static uint8_t sequence;
    struct icmp request = {.icmp_type = ICMP_TSTAMP, .icmp_seq = ++sequence};
    struct {
        struct ip header;
        struct icmp body;
    } reply;
    request.icmp_cksum = ~(ICMP_TSTAMP + sequence);

    long asked = now();
    send(machine, &request, ICMP_TSLEN, 0);
    do {
        if (poll(&(struct pollfd){.fd = machine, .events = POLLIN}, 1, PATIENCE / 1000) <= 0 ||
            recv(machine, &reply, sizeof reply, 0) < 0)
            return false;
    } while (reply.body.icmp_type != ICMP_TSTAMPREPLY || reply.body.icmp_seq != sequence);
    long trip = now() - asked;
    if (trip > PATIENCE)
        return false;

    long theirs = ntohl(reply.body.icmp_ttime) * 1000L + RESOLUTION / 2;
    long behind = (theirs - (asked + trip / 2) % DAY + DAY + DAY / 2) % DAY - DAY / 2;
    if (labs(behind) > trip / 2 + RESOLUTION) {
        struct timespec right = timespec_of(now() + behind);
        clock_settime(CLOCK_REALTIME, &right);
    }
    return true;
}

int main(int argc, char **argv)
{
    struct sockaddr_in address = {.sin_family = AF_INET};
    if (argc != 2 || !inet_aton(argv[1], &address.sin_addr))
        errx(2, "usage: follow-clock ADDRESS");
    int machine = socket(AF_INET, SOCK_RAW, IPPROTO_ICMP), timer = timerfd_create(CLOCK_REALTIME, 0);
    if (connect(machine, (struct sockaddr *)&address, sizeof address) < 0)
        err(1, "cannot reach %s", argv[1]);

    for (;;) {
        /* The timer also ends when the clock jumps, as it does on waking and on being corrected. */
        struct itimerspec next = {.it_value = timespec_of(now() + INTERVAL)};
        timerfd_settime(timer, TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET, &next, NULL);
        while (!correct(machine))
            usleep(PATIENCE);
        poll(&(struct pollfd){.fd = timer, .events = POLLIN}, 1, -1);
    }
}
