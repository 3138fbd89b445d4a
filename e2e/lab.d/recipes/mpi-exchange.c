/* Every rank repeatedly sends a block to every other rank, as in a transpose. Rank 0 prints the seconds that this took.
   The argument is the size of a block in bytes. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#define DEFAULT_BLOCK (256 << 10)
#define ROUNDS 20

int main(int argc, char **argv)
{
    int rank, size;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int block = argc > 1 ? atoi(argv[1]) : DEFAULT_BLOCK;
    char *blocks = calloc(2 * size, block);
    if (!blocks)
        return 1;

    MPI_Barrier(MPI_COMM_WORLD);
    double began = MPI_Wtime();
    for (int round = 0; round < ROUNDS; round++)
        MPI_Alltoall(blocks, block, MPI_CHAR, blocks + size * block, block, MPI_CHAR, MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        printf("%.3f\n", MPI_Wtime() - began);

    free(blocks);
    MPI_Finalize();
    return 0;
}
