/* heat STEPS: simulates heat diffusion around a ring, of which each rank has one part.
 * At SIGUSR1 every rank writes a restart file, and the next run resumes from those files. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CELLS 1000

/* The first and the last cell are copies of the neighbouring ranks' edge cells. */
static struct {
    long step;
    double cells[CELLS + 2];
} state;

static volatile sig_atomic_t asked;

static void ask(int number)
{
    (void)number;
    asked = 1;
}

static void save(const char *name)
{
    FILE *file = fopen(name, "wb");
    if (!file || fwrite(&state, sizeof state, 1, file) != 1 || fclose(file) != 0) {
        perror(name);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

static void restore(const char *name)
{
    FILE *file = fopen(name, "rb");
    if (!file)
        return;
    if (fread(&state, sizeof state, 1, file) != 1) {
        fprintf(stderr, "%s is cut short\n", name);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    fclose(file);
}

static void advance(int left, int right)
{
    double *cells = state.cells, next[CELLS];

    MPI_Sendrecv(&cells[1], 1, MPI_DOUBLE, left, 0, &cells[CELLS + 1], 1, MPI_DOUBLE, right, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv(&cells[CELLS], 1, MPI_DOUBLE, right, 1, &cells[0], 1, MPI_DOUBLE, left, 1,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < CELLS; i++)
        next[i] = (cells[i] + 2 * cells[i + 1] + cells[i + 2]) / 4;
    memcpy(&cells[1], next, sizeof next);
    state.step++;
    /* This stands for a real solver's work. */
    usleep(10000);
}

int main(int argc, char **argv)
{
    long steps = argc > 1 ? atol(argv[1]) : 1000;
    char name[32];
    int rank, size;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    signal(SIGUSR1, ask);
    snprintf(name, sizeof name, "state.%d", rank);
    state.cells[1] = rank + 1;
    restore(name);
    printf("rank %d begins at step %ld\n", rank, state.step);
    fflush(stdout);

    while (state.step < steps) {
        int own = asked, any;

        /* The ranks must all write the same step. */
        MPI_Allreduce(&own, &any, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
        if (any) {
            asked = 0;
            save(name);
        }
        advance((rank + size - 1) % size, (rank + 1) % size);
    }
    snprintf(name, sizeof name, "result.%d", rank);
    save(name);
    MPI_Finalize();
    return 0;
}
