/* Every rank repeatedly sends a block to every other rank, as in a transpose. Rank 0 prints the seconds that this took. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#define BLOCK (256 << 10)
#define ROUNDS 20

int main(int argc, char **argv)
{
    int rank, size;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    char *blocks = calloc(2 * size, BLOCK);
    if (!blocks)
        return 1;

    MPI_Barrier(MPI_COMM_WORLD);
    double began = MPI_Wtime();
    for (int round = 0; round < ROUNDS; round++)
        MPI_Alltoall(blocks, BLOCK, MPI_CHAR, blocks + size * BLOCK, BLOCK, MPI_CHAR, MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        printf("%.3f\n", MPI_Wtime() - began);

    free(blocks);
    MPI_Finalize();
    return 0;
}
