"""Times one job of identical tasks in a local HyperQueue cluster."""

import sys
import tempfile
import time

import hyperqueue  # type: ignore[import-not-found]


def main() -> None:
    slots, tasks, *command = sys.argv[1:]
    with (
        tempfile.TemporaryDirectory() as folder,
        hyperqueue.LocalCluster(folder) as cluster,
    ):
        cluster.start_worker(hyperqueue.cluster.WorkerConfig(cores=int(slots)))
        client = cluster.client()

        def run(count: int) -> float:
            job = hyperqueue.Job(default_workdir=folder)
            for _ in range(count):
                job.program(command, stdout=None, stderr=None)
            began = time.monotonic()
            submitted = client.submit(job)
            client.connection.wait_for_jobs([submitted.id], lambda _: None)
            seconds = time.monotonic() - began
            if client.get_failed_tasks(submitted):
                sys.exit("a task has failed")
            return seconds

        # A first job with one task makes sure that the worker has registered before the timing starts.
        run(1)
        print(run(int(tasks)))


if __name__ == "__main__":
    main()
