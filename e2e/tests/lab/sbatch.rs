//! Unmodified sbatch scripts, from a user who may only edit one namespace.

use gleaner_e2e::{Campus, Laptop};

use crate::lines;

const MPI: &str = r#"#!/bin/bash -l
#SBATCH --job-name=Wing_2
#SBATCH --partition=short   # of the old cluster
#SBATCH -N 2 -n 3
#SBATCH --time=10:00
#SBATCH --output=logs/%x-%j.out
#SBATCH --error=%x.err
set -u
module purge
module load openmpi/4
cd "$SLURM_SUBMIT_DIR"
echo "job $SLURM_JOB_ID has $SLURM_NTASKS as $SLURM_TASKS_PER_NODE, and $(( $$ > 0 )) argument: $1"
echo "$SLURM_JOB_NODELIST" | tr , '\n' | sed 's/^/host /'
echo "second $(srun -n1 -w "$(scontrol show hostnames | tail -1)" hostname)"
[ "$(scontrol show hostnames)" = "$(uniq "$GLEANER_HOSTFILE")" ] && echo addresses

cp "$(command -v mpi-hello)" built
srun --mpi=pmi2 ./built
PATH=/usr/bin:$PATH
cp built again
mpirun ./again | sed 's/^/bare /'
echo new >state; srun true; echo old >state; touch -d 2020-01-01 state
echo states $(srun cat state)
srun -n2 -l sh -c 'echo "task $SLURM_PROCID on node $SLURM_NODEID"'
srun sh -c 'echo "$SLURM_PROCID" >part.$SLURM_PROCID'
echo parts $(cat part.*)
srun -n1 mpi-hello | sed 's/^/alone /'
mpi-hello | sed 's/^/plain /'
rm built
exit 3
"#;

#[test]
fn an_mpi_script_runs_as_under_slurm_with_each_mpi() {
    let campus = Campus::enter();
    let laptop = Laptop::of_user(&campus, "edit");
    laptop.write("wing.sh", format!("\u{feff}{}", MPI.replace('\n', "\r\n")));
    for image in ["openmpi", "openmpi5", "mpich"] {
        let submit = format!(
            "gleaner submit --image lab.local/{image}:1 --into {image} --wait wing.sh '$(HOME)'"
        );
        let (code, log, notes) = laptop.run(&submit).outcome();
        assert_eq!(code, 3, "{image}: {log}\n{notes}");
        assert_eq!(
            lines(&notes, "gleaner: wing.sh"),
            [
                "gleaner: wing.sh:3: --partition has no meaning here; --host-selector chooses desktops"
            ]
        );

        let id = lines(&log, "job ")[0].split(' ').nth(1).unwrap();
        let output = laptop.text(&format!("{image}/logs/Wing_2-{id}.out"));
        assert_eq!(
            lines(&output, "job "),
            [format!("job {id} has 3 as 2,1, and 1 argument: $(HOME)")]
        );
        let hosts: Vec<_> = output.lines().filter_map(|line| line.strip_prefix("host ")).collect();
        for prefix in ["rank", "bare rank"] {
            let ranks = [(0, 0), (1, 0), (2, 1)]
                .map(|(rank, host)| format!("{prefix} {rank} of 3 on {}, sum 3", hosts[host]));
            assert_eq!(lines(&output, prefix), ranks, "{image}: {log}");
        }
        for line in [
            "0: task 0 on node 0\n",
            "1: task 1 on node 1\n",
            "parts 0 1 2\n",
            "alone rank 0 of 1 ",
            "plain rank 0 of 1 ",
            "states old old old\n",
            "addresses\n",
            &format!("second {}\n", hosts[1]),
        ] {
            assert!(output.contains(line), "{image} lacks {line}: {log}");
        }
        let errors = crate::without_fork_warning(&laptop.text(&format!("{image}/Wing_2.err")));
        assert_eq!(
            errors, "gleaner: module does nothing here; the image has the software",
            "{image}"
        );
    }
}

#[test]
fn steps_run_side_by_side_in_free_slots_of_an_image_with_no_mpi() {
    let campus = Campus::enter();
    let laptop = Laptop::of_user(&campus, "edit");
    // The first step ends only once the second has begun, and the third has to wait for one of them.
    let script = r#"#!/bin/sh
#SBATCH --ntasks=2 -o all.out
srun -n1 --exclusive sh -c 'hostname; touch ~/begun; until [ -e /tmp/go ]; do sleep 0.1; done; echo first' &
until [ -e ~/begun ]; do sleep 0.1; done
srun -n1 --exclusive hostname
srun -n2 -o 'task-%t' --cpu-bind=cores sh -c 'echo $SLURM_PROCID' && echo third &
until grep -q waits all.out; do sleep 0.1; done
srun -n1 --cpu-bind=none true
touch /tmp/go
wait
srun sh -c 'exit $((SLURM_PROCID * 7))' || echo "code $?"
srun missing 2>/dev/null
"#;
    laptop.write("steps.sh", script);
    let (code, log, notes) =
        laptop.run("gleaner submit --image lab.local/busybox:1 --wait steps.sh").outcome();
    assert_eq!((code, &log), (127, &laptop.text("all.out")), "{notes}");
    let hosts = lines(&log, "desk-");
    assert!(
        hosts.len() == 2 && hosts[0] != hosts[1] && log.ends_with("first\nthird\ncode 7"),
        "{log}"
    );
    assert_eq!(
        lines(&log, "gleaner"),
        [
            "gleaner: a step waits for CPUs that other steps have; see --overlap",
            "gleaner: srun's --cpu-bind has no meaning here"
        ]
    );
    assert_eq!([laptop.text("task-0"), laptop.text("task-1")], ["0", "1"]);
}

#[test]
fn steps_divide_the_cpus_of_one_task() {
    let campus = Campus::enter();
    let laptop = Laptop::of_user(&campus, "edit");
    let script = r"#!/bin/sh
#SBATCH -c 2 -t 1
srun -c1 sh -c 'touch a; until [ -e b ]; do sleep 0.1; done' &
srun -c1 sh -c 'touch b; until [ -e a ]; do sleep 0.1; done'
wait
echo $SLURM_CPUS_ON_NODE
";
    laptop.write("halves.sh", script);
    assert_eq!(laptop.run("gleaner submit --image lab.local/busybox:1 --wait halves.sh").ok(), "2");
}

#[test]
fn an_array_runs_a_task_for_each_index_among_its_inputs_and_a_later_script_waits_for_it() {
    let campus = Campus::enter();
    let laptop = Laptop::of_user(&campus, "edit");
    let script = r#"#!/bin/sh
#SBATCH --array=1-7:3%2
#SBATCH --mem=64M -t 2
#SBATCH -o out_%3a.txt
word=$(sed -n "${SLURM_ARRAY_TASK_ID}p" data/words)
srun echo "$word of $SLURM_ARRAY_TASK_COUNT to $((SLURM_ARRAY_TASK_MAX))"
"#;
    laptop.write("array.sh", script);
    laptop.write("data/words", "one\ntwo\nthree\nfour\nfive\nsix\nseven\n");
    laptop.write("later.sh", "#!/bin/sh\n#SBATCH --dependency=afterok:array\ncat tasks/1/out_*\n");
    laptop.write(".config/gleaner/settings.yaml", "image: lab.local/busybox:1\n");
    assert!(
        laptop
            .run("gleaner submit --input-from array later.sh")
            .ok()
            .contains("It has no planned start")
    );

    let screen =
        laptop.run("stty cols 100; gleaner submit --input data --wait array.sh").on_terminal().ok();
    assert!(screen.contains("/3 tasks") && screen.contains("array has succeeded"), "{screen}");
    for (task, (index, word)) in [(1, "one"), (4, "four"), (7, "seven")].into_iter().enumerate() {
        assert_eq!(
            laptop.text(&format!("array/tasks/{task}/out_00{index}.txt")),
            format!("{word} of 3 to 7")
        );
        assert!(!laptop.path(&format!("array/tasks/{task}/data")).exists());
    }
    assert_eq!(laptop.run("gleaner wait later").ok(), "four of 3 to 7");
    let (_, _, notes) = laptop.run("gleaner submit later.sh").outcome();
    for surprise in ["it has one hour", "only with --input-from array", "has already ended"] {
        assert!(notes.contains(surprise), "{notes}");
    }
}
