/* Writes one file with each of seven patterns of MPI-IO. Every rank then reads the file back with plain POSIX calls. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { COUNT = 1000 };

static int rank, ranks, own[COUNT];

static MPI_Offset own_offset(void) { return (MPI_Offset)rank * sizeof own; }

static void independent(MPI_File file) { MPI_File_write_at(file, own_offset(), own, COUNT, MPI_INT, MPI_STATUS_IGNORE); }

static void collective(MPI_File file) { MPI_File_write_at_all(file, own_offset(), own, COUNT, MPI_INT, MPI_STATUS_IGNORE); }

static void nonblocking(MPI_File file) {
    MPI_Request request;
    MPI_File_iwrite_at(file, own_offset(), own, COUNT, MPI_INT, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* Makes the ranks' numbers alternate in the file. */
static void interleave(MPI_File file) {
    MPI_Datatype strided;
    MPI_Type_vector(COUNT, 1, ranks, MPI_INT, &strided);
    MPI_Type_commit(&strided);
    MPI_File_set_view(file, (MPI_Offset)rank * sizeof(int), MPI_INT, strided, "native", MPI_INFO_NULL);
    MPI_Type_free(&strided);
}

/* ROMIO reads, changes and rewrites the whole range under a lock. */
static void strided_independent(MPI_File file) {
    interleave(file);
    MPI_File_write(file, own, COUNT, MPI_INT, MPI_STATUS_IGNORE);
}

static void strided_collective(MPI_File file) {
    interleave(file);
    MPI_File_write_all(file, own, COUNT, MPI_INT, MPI_STATUS_IGNORE);
}

static void shared_pointer(MPI_File file) {
    for (int done = 0; done < COUNT; done += 100) MPI_File_write_shared(file, own + done, 100, MPI_INT, MPI_STATUS_IGNORE);
}

static void ordered(MPI_File file) { MPI_File_write_ordered(file, own, COUNT, MPI_INT, MPI_STATUS_IGNORE); }

/* Whether the file has each rank's numbers once, in that rank's order. */
static int is_whole(const char *name) {
    FILE *file = fopen(name, "rb");
    int *seen = calloc(ranks, sizeof *seen), number, total = 0, is_right = file != NULL;
    while (is_right && fread(&number, sizeof number, 1, file) == 1) {
        int writer = number / COUNT - 1;
        is_right = writer >= 0 && writer < ranks && number % COUNT == seen[writer]++;
        total++;
    }
    if (file) fclose(file);
    free(seen);
    return is_right && total == ranks * COUNT;
}

int main(int argc, char **argv) {
    const struct {
        const char *name;
        void (*write)(MPI_File);
    } patterns[] = {
        {"independent", independent},       {"collective", collective},
        {"nonblocking", nonblocking},       {"strided-independent", strided_independent},
        {"strided-collective", strided_collective}, {"shared-pointer", shared_pointer},
        {"ordered", ordered},
    };
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    for (int index = 0; index < COUNT; index++) own[index] = (rank + 1) * COUNT + index;

    for (size_t index = 0; index < sizeof patterns / sizeof *patterns; index++) {
        const char *name = patterns[index].name;
        MPI_File file;
        MPI_File_open(MPI_COMM_WORLD, name, MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
        patterns[index].write(file);
        MPI_File_close(&file);
        MPI_Barrier(MPI_COMM_WORLD);
        int whole_here = is_whole(name), whole_everywhere;
        MPI_Reduce(&whole_here, &whole_everywhere, 1, MPI_INT, MPI_LAND, 0, MPI_COMM_WORLD);
        if (rank == 0) printf("%s: %s\n", whole_everywhere ? "whole" : "damaged", name);
    }
    return MPI_Finalize();
}
