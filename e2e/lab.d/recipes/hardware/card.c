/* card LINK: exits when the wake-on-LAN magic packet for the link's own MAC address arrives on the link. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <err.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <string.h>
#include <sys/socket.h>

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(2, "usage: card LINK");

    struct sockaddr_ll link = {.sll_family = AF_PACKET, .sll_protocol = htons(ETH_P_ALL)};
    socklen_t size = sizeof link;
    int frames = socket(AF_PACKET, SOCK_RAW, 0);

    link.sll_ifindex = if_nametoindex(argv[1]);
    if (frames < 0 || !link.sll_ifindex || bind(frames, (struct sockaddr *)&link, size) != 0 ||
        getsockname(frames, (struct sockaddr *)&link, &size) != 0)
        err(1, "%s", argv[1]);

    unsigned char magic[17 * ETH_ALEN];
    memset(magic, 0xff, ETH_ALEN);
    for (int copy = 1; copy <= 16; copy++)
        memcpy(magic + copy * ETH_ALEN, link.sll_addr, ETH_ALEN);

    for (;;) {
        unsigned char frame[ETH_FRAME_LEN];
        ssize_t length = recv(frames, frame, sizeof frame, 0);

        if (length < 0)
            err(1, "%s", argv[1]);
        if (memmem(frame, length, magic, sizeof magic))
            return 0;
    }
}
