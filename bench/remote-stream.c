/* remote-stream send ADDRESS | receive ADDRESS: a plain TCP stream of the owner's shard, in order
 * and over and over, with no requests. The sender prints a line once it listens. */
#include "remote.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define PORT     7000
#define ROW_SIZE 4096

static void receive(void *context, size_t row_size, uint64_t *rows, void *out)
{
    static uint64_t next;
    size_t size = BATCH * row_size;

    require(recv(*(int *)context, out, size, MSG_WAITALL) == (ssize_t)size, "cannot receive");
    for (size_t i = 0; i < BATCH; i++)
        rows[i] = next++ % (SHARD_SIZE / row_size);
}

static void send_shard(int listener, const struct sockaddr_in *address)
{
    uint64_t *words = malloc(SHARD_SIZE);

    require(words != NULL, "out of memory");
    fill_shard(words);
    require(setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
                bind(listener, (const void *)address, sizeof *address) == 0 &&
                listen(listener, 1) == 0,
            "cannot listen");
    puts("listening");
    fflush(stdout);
    int fd = accept(listener, NULL, NULL);
    while (send(fd, words, SHARD_SIZE, MSG_NOSIGNAL) == (ssize_t)SHARD_SIZE)
        continue;
    free(words);
}

int main(int argc, char **argv)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(PORT)};
    int fd = socket(AF_INET, SOCK_STREAM, 0);

    require(argc == 3 && inet_pton(AF_INET, argv[2], &address.sin_addr) == 1,
            "usage: remote-stream send|receive ADDRESS");
    /* As in the library: where BBR is the default, its pacing would slow this peer. */
    setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "cubic", strlen("cubic"));
    if (strcmp(argv[1], "send") == 0) {
        send_shard(fd, &address);
    } else {
        require(connect(fd, (const void *)&address, sizeof address) == 0, "cannot connect");
        measure(receive, &fd, ROW_SIZE, BATCH);
    }
    close(fd);
    return EXIT_SUCCESS;
}
