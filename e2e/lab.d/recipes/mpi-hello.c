/* Shows where each rank ran. The sum is right only if all of them could talk to each other. */
#include <mpi.h>
#include <stdio.h>

/* MPI's default error handler ends the job, so no call needs its result checked. */
int main(int argc, char **argv)
{
    char host[MPI_MAX_PROCESSOR_NAME];
    int length, rank, size, sum;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Get_processor_name(host, &length);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);

    printf("rank %d of %d on %s, sum %d\n", rank, size, host, sum);

    MPI_Finalize();
    return 0;
}
