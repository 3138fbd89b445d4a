/* Shows where each rank ran. The sum is right only if all of them could talk to each other. */
#include <mpi.h>
#include <stdio.h>

/* Enough numbers that MPI takes its path for large messages. */
#define COUNT (1 << 18)

static int ranks[COUNT], sums[COUNT];

/* MPI's default error handler ends the job, so no call needs its result checked. */
int main(int argc, char **argv)
{
    char host[MPI_MAX_PROCESSOR_NAME];
    int length, rank, size;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Get_processor_name(host, &length);
    for (int i = 0; i < COUNT; i++)
        ranks[i] = rank;
    MPI_Allreduce(ranks, sums, COUNT, MPI_INT, MPI_SUM, MPI_COMM_WORLD);

    printf("rank %d of %d on %s, sum %d\n", rank, size, host, sums[COUNT - 1]);

    MPI_Finalize();
    return 0;
}
