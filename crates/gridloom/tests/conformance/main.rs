//! One suite for every communicator: threads as ranks, and each real MPI.
//!
//! Under MPI the launcher starts this same program again, with `CHILD` naming what to run.

mod agreement;
mod compression;
mod cuda;
mod differential;
mod drafts;
mod endurance;
mod examples;
mod exits;
mod failures;
mod fft;
mod files;
mod foreign;
mod fuzz;
mod gather_scatter;
mod guarded;
mod halo;
mod memory;
mod mismatches;
mod on_gpu;
mod overlap;
mod process;
mod redistribute;
mod reference;
mod router;
mod solvers;
mod stages;
mod trial;
mod tuning;
mod tuning_file;
mod watchdog;
mod workspace;

use std::env;
use std::process::{Command, ExitCode};
use std::time::Duration;

use bytemuck::Pod;
use gridloom::internal::change_wait_thresholds;
use gridloom::{Communicator, Device, Fft, Method, Redistribute, Sample};
use gridloom_check::placed::{Ordered, between};
use gridloom_testkit::{Finished, Missing, Mpi, run, test};

const CHILD: &str = "GRIDLOOM_TEST_CHILD";

type Case = (&'static str, fn(&Communicator));

/// Lists functions with their names.
macro_rules! cases {
    ($($function:path),* $(,)?) => { &[$((stringify!($function), $function)),*] };
}
use cases;

/// Each case runs on any number of ranks.
const SUITE: &[Case] = cases![
    fft::known_failures_of_other_libraries,
    fft::random_plans_equal_the_direct_dft,
    fft::every_line_length,
    fft::arrays_larger_than_the_cache,
    fft::a_plane_wave_peaks_where_the_layout_says,
    fft::a_plan_takes_other_arrays_on_each_run,
    fft::a_derivative_comes_back_in_single_precision,
    fft::reshapes_fold_into_the_first_and_last_pass,
    solvers::lines_stay_apart,
    solvers::dealiasing_equals_the_direct_convolution,
    solvers::a_padded_grid_may_split_unevenly,
    solvers::zeros_never_travel,
    solvers::padded_rows_work_in_place,
    solvers::wavenumbers_name_the_waves,
    solvers::weights_give_parsevals_theorem,
    solvers::what_does_not_fit_is_named,
    redistribute::slabs_pencils_and_bricks,
    redistribute::only_large_even_groups_leave_their_own_blocks_to_mpi,
    redistribute::transposes_on_one_grid_agree_on_their_pencils,
    redistribute::partial_and_overlapping_targets_have_no_reverse,
    redistribute::boxes_that_do_not_fit_are_named,
    redistribute::sizes_are_64_bit,
    redistribute::one_rank_copies_with_every_method,
    gather_scatter::random_ids_equal_the_serial_reference,
    gather_scatter::ids_zeros_and_an_empty_rank,
    gather_scatter::flags_identities_and_wrapping,
    gather_scatter::components_add_no_messages,
    gather_scatter::bad_arguments_are_named,
    gather_scatter::wider_values_can_be_reserved_in_a_borrowed_workspace,
    halo::random_halos_equal_their_definition,
    halo::own_neighbours_and_threads,
    halo::one_peer_on_both_sides_and_halos_wider_than_a_block,
    halo::bad_arguments_are_named,
    router::records_arrive_by_sender_and_in_order,
    router::bad_records_are_named,
    router::joined_messages_respect_the_cap,
    router::messages_and_bytes_are_counted,
    workspace::a_busy_workspace_takes_no_new_plan,
    workspace::too_little_lent_memory_is_an_error,
    agreement::one_differing_rank_fails_a_redistribution_on_all,
    agreement::bad_layouts_and_transposes_are_named,
    agreement::collectives_deliver_in_rank_order,
    agreement::one_differing_rank_gives_one_error_on_all,
    agreement::bad_arguments_are_named,
    process::a_forgotten_communicator_is_named,
    files::a_checkpoint_restarts_on_another_layout,
    files::failed_saves_leave_the_old_file,
    files::loads_refuse_what_does_not_fit,
    files::one_file_may_have_many_spellings,
    files::copies_of_a_file_must_have_the_same_bytes,
    files::a_name_never_says_another_format,
    memory::a_run_allocates_nothing,
    memory::workspace_is_one_copy_for_slabs_and_two_for_pencils,
];

/// These make hundreds of plans by every method. MPI's blocking calls spin, so that takes minutes
/// when many ranks share a core.
const SLOW_SUITE: &[Case] = cases![
    redistribute::every_method_and_schedule,
    solvers::every_kind_at_every_length,
    solvers::a_batch_shares_its_messages,
    gather_scatter::threads_give_the_same_bits,
    gather_scatter::packing_never_races_with_unpacking,
    gather_scatter::every_copy_has_the_same_bits,
    gather_scatter::lists_equal_their_definition,
    gather_scatter::a_start_folds_the_local_groups_and_waits_for_nobody,
    gather_scatter::tuning_tries_each_method_once_and_is_saved,
    halo::accumulating_gives_the_same_bits_by_every_method,
    halo::tuning_tries_each_method,
    overlap::a_plan_is_in_flight_from_start_to_finish,
    overlap::a_start_waits_for_no_other_rank,
    overlap::plans_in_flight_together_finish_in_any_order,
    workspace::plans_share_one_workspace,
    workspace::plans_borrow_the_callers_memory,
    compression::each_mode_keeps_its_promise,
    compression::any_boxes_arrive_within_the_accuracy,
    compression::ffts_compress_their_exchanges,
    compression::what_cannot_compress_says_so,
    tuning::each_effort_adds_its_choices,
    tuning::the_fastest_wins_and_clear_losers_are_timed_once,
    tuning::what_the_user_fixed_stays,
    tuning::the_time_limit_ends_the_search,
    tuning_file::saved_results_skip_the_timing,
    tuning_file::a_search_cut_short_replaces_no_complete_one,
    tuning_file::version_1_opens,
    tuning_file::stale_and_damaged_files_are_reported,
    memory::a_redistribution_allocates_nothing,
    memory::halos_and_gather_scatters_allocate_nothing,
];
/// These also run on many thread ranks.
const WIDE_SUITE: &[Case] = cases![
    solvers::a_padded_grid_may_split_unevenly,
    gather_scatter::random_ids_equal_the_serial_reference,
    halo::random_halos_equal_their_definition,
    router::records_arrive_by_sender_and_in_order,
    router::joined_messages_respect_the_cap,
    router::messages_and_bytes_are_counted,
];
const MOST_SLOW_MPI_RANKS: usize = 4;
/// The rank counts for the suite under each MPI: on every run, and only in a long one.
const LAUNCHES: &[(Mpi, &[usize], &[usize])] = &[
    (Mpi::OpenMpi, &[1, 2, 4, 7], &[3, 5, 6]),
    (Mpi::Mpich, &[3, 5], &[1, 2, 4, 6, 7]),
    (Mpi::StandardAbi, &[2], &[1, 4]),
    (Mpi::Mpich5, &[5], &[2]),
    (Mpi::MpichNodes, &[4], &[]),
    (Mpi::OpenMpiTcp, &[3], &[4]),
];

fn cases_under_mpi(ranks: usize) -> impl Iterator<Item = &'static Case> {
    SUITE.iter().chain(SLOW_SUITE.iter().filter(move |_| ranks <= MOST_SLOW_MPI_RANKS))
}

fn main() -> ExitCode {
    if let Ok(task) = env::var(CHILD) {
        return child(&task);
    }
    // Large arrays are then streamed to on any machine.
    // SAFETY: no other thread runs yet.
    unsafe { env::set_var("GRIDLOOM_CACHE_BYTES", "0") };
    probe_late();
    let mut tests = Vec::new();
    for (suite, counts) in [(SUITE, &[1, 2, 3, 4, 5, 6, 7, 12][..]), (SLOW_SUITE, &[1, 2, 5, 6])] {
        for &(name, case) in suite {
            tests.push(test(format!("threads::{name}"), move || {
                counts.iter().for_each(|&ranks| drop(Communicator::threads(ranks, case).unwrap()));
                Ok(())
            }));
        }
    }
    tests.push(test("threads::random_plans_on_64_ranks", || {
        Communicator::threads(64, fft::random_plans_equal_the_direct_dft).unwrap();
        Ok(())
    }));
    for (name, case) in WIDE_SUITE {
        tests.push(test(format!("threads::{name}_on_up_to_64_ranks"), || {
            [8, 23, 64]
                .iter()
                .for_each(|&ranks| drop(Communicator::threads(ranks, *case).unwrap()));
            Ok(())
        }));
    }
    tests.push(test(
        "threads::gather_scatter::ranks_that_differ_in_a_run_get_an_error",
        gather_scatter::ranks_that_differ_in_a_run_get_an_error,
    ));
    tests.push(test("threads::more_ranks_than_can_share_memory", || {
        let trial = trial::Trial::new(&[20, 30], gridloom::Dtype::Float32);
        Communicator::threads(300, |comm| trial.run(comm)).unwrap();
        Ok(())
    }));
    for &(mpi, always, in_a_long_run) in LAUNCHES {
        for &ranks in always.iter().chain(in_a_long_run) {
            let suite = test(format!("{mpi:?}::suite_on_{ranks}_ranks"), move || {
                let (report, cases) =
                    (launch(mpi, ranks, "suite")?, cases_under_mpi(ranks).count());
                assert_eq!(report.success(), format!("{cases} cases on {ranks} ranks\n"));
                Ok(())
            });
            tests.push(suite.with_ignored_flag(in_a_long_run.contains(&ranks)));
        }
    }
    for mpi in Mpi::ABIS {
        tests.push(test(format!("{mpi:?}::the_callers_communicator"), move || foreign::test(mpi)));
    }
    // Not MPICH 5, which leaves its own segments in /dev/shm whenever a job fails.
    for mpi in [Mpi::OpenMpi, Mpi::Mpich] {
        tests.push(test(format!("{mpi:?}::failures_end_the_job"), move || failures::on_mpi(mpi)));
        let killed = move || failures::a_killed_rank_leaves_nothing(mpi);
        tests.push(test(format!("{mpi:?}::a_killed_rank_leaves_nothing"), killed));
        tests.push(test(format!("{mpi:?}::watchdog"), move || watchdog::on_mpi(mpi)));
        for (ranks, task) in [(8, "even datatypes"), (2, "many MPI plans"), (2, "fork")] {
            tests.push(test(format!("{mpi:?}::{}", task.replace(' ', "_")), move || {
                launch(mpi, ranks, task)?.success();
                Ok(())
            }));
        }
    }
    tests.push(test(
        "threads::spectral_elements_converge_alike_on_1_and_5_ranks",
        examples::spectral_elements_converge_alike_on_1_and_5_ranks,
    ));
    tests.push(test("OpenMpi::spectral_elements", examples::spectral_elements_run_under_mpi));
    tests.push(test("threads::taylor_green", examples::taylor_green_matches_the_published_values));
    tests.push(test("mpi::taylor_green", examples::taylor_green_runs_under_mpi));
    tests.push(test("threads::channel", examples::the_channel_converges_at_second_order));
    tests.push(test("OpenMpi::channel", examples::the_channel_runs_under_mpi));
    tests.push(test("threads::failures_reach_every_rank", failures::on_threads));
    tests.push(test(
        "threads::calls_before_a_failure_end_alike",
        failures::calls_before_a_failure_end_alike,
    ));
    tests.push(test(
        "threads::ranks_cannot_share_a_workspace",
        workspace::thread_ranks_cannot_share_one,
    ));
    tests.push(test("threads::plans_leave_nothing_behind", memory::plans_leave_nothing_behind));
    tests.push(test("threads::stages_are_timed_and_traced", || {
        run(&mut again("stages")).success();
        Ok(())
    }));
    tests.push(test("threads::portable_kernels", || {
        run(again("portable").env("GRIDLOOM_SIMD", "portable")).success();
        Ok(())
    }));
    tests.push(test("threads::solvers::wrong_batches_are_errors", || {
        solvers::wrong_batches_are_errors();
        Ok(())
    }));
    tests.push(test("threads::fft::every_way_to_write_a_large_array", || {
        fft::every_way_to_write_a_large_array();
        Ok(())
    }));
    tests.push(test("threads::fft::chunks_go_round_a_ring_and_fill_vectors", || {
        Communicator::threads(2, fft::chunks_go_round_a_ring_and_fill_vectors).unwrap();
        Ok(())
    }));
    tests.push(test("threads::solvers::long_prime_lines", || {
        solvers::long_prime_lines();
        Ok(())
    }));
    tests.push(test("threads::solvers::other_engines", || {
        run(again("engines").env("GRIDLOOM_ENGINE_PATH", gridloom_testkit::engines()?)).success();
        Ok(())
    }));
    tests.push(test("threads::solvers::a_missing_engine_is_named", || {
        // SAFETY: MKL's initializers have no requirements.
        let loads = |file| unsafe { libloading::Library::new(file) }.is_ok();
        if ["libmkl_rt.so.3", "libmkl_rt.so.2"].into_iter().any(loads) {
            return Err(Missing("a machine without MKL".into()));
        }
        run(again("no MKL").env_remove("GRIDLOOM_ENGINE_PATH")).success();
        Ok(())
    }));
    tests.push(test("threads::one_pool_serves_all_plans_and_survives_fork", || {
        run(&mut again("pool and fork")).success();
        Ok(())
    }));
    for (mpi, task) in [(Mpi::OpenMpi, "progress"), (Mpi::MpichNodes, "progress with messages")] {
        tests.push(test(format!("{mpi:?}::{}", task.replace(' ', "_")), move || {
            foreign::launch(mpi, 3, task).map(|finished| drop(finished.success()))
        }));
    }
    tests.push(test("MpichNodes::drafts", drafts::on_two_nodes));
    tests.push(test("threads::watchdog", watchdog::on_threads));
    let parsers: &[(&str, fn())] =
        cases![fuzz::options_by_name, fuzz::tuning_files, fuzz::npy_headers];
    tests.extend(parsers.iter().map(|&(name, fuzz)| {
        test(name, move || {
            fuzz();
            Ok(())
        })
    }));
    tests.push(test("fuzz::variables", || {
        run(&mut again("variables")).success();
        Ok(())
    }));
    tests.extend(
        [
            differential::tests(),
            endurance::tests(),
            on_gpu::tests(),
            mismatches::tests(),
            exits::tests(),
        ]
        .into_iter()
        .flatten(),
    );
    gridloom_testkit::main(tests)
}

/// The search for a deadlock allocates, so it must not begin in a run whose allocations are counted,
/// however busy the machine is.
fn probe_late() {
    change_wait_thresholds(|thresholds| thresholds.probe = Duration::from_secs(30));
}

/// `GRIDLOOM_TEST_TRIALS` makes a random test this many times as long.
fn effort() -> usize {
    env::var("GRIDLOOM_TEST_TRIALS").map_or(1, |factor| factor.parse().unwrap())
}

fn ranks_are_processes() -> bool {
    ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE"].iter().any(|name| env::var_os(name).is_some())
}

/// All that these ranks can use on the device of `GRIDLOOM_DEVICE`, but for those that
/// `GRIDLOOM_TEST_WITHOUT` lists.
fn methods() -> impl Iterator<Item = Method> + Clone {
    let device = env::var("GRIDLOOM_DEVICE").map_or(Device::Cpu, |name| name.parse().unwrap());
    let serves = |method: &Method| {
        ranks_are_processes() || ![Method::Nccl, Method::Nvshmem].contains(method)
    };
    let without = env::var("GRIDLOOM_TEST_WITHOUT").unwrap_or_default();
    let is_wanted = move |method: &Method| !without.contains(&method.to_string());
    gridloom_check::methods(device).filter(serves).filter(is_wanted)
}

/// Runs a plan from host array to host array, on its device.
fn run_placed<T: Pod>(plan: &mut Redistribute<T>, source: &[T], target: &mut [T]) {
    between(plan.device(), (source, target), |from, to| plan.ordered()?.run(from, to)).unwrap();
}

/// The same for a forward FFT.
fn forward_placed<T: Sample, S: Sample>(fft: &mut Fft<T, S>, field: &[T], spectrum: &mut [S]) {
    between(fft.device(), (field, spectrum), |from, to| fft.ordered()?.forward(from, to)).unwrap();
}

/// This program, to do `task` in a process of its own.
fn again(task: &str) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command.env(CHILD, task);
    command
}

/// Runs `task` under an MPI.
fn launch(mpi: Mpi, ranks: usize, task: &str) -> Result<Finished, Missing> {
    let mut command = mpi.launch(ranks, env::current_exe().unwrap())?;
    Ok(run(command.env(CHILD, task)))
}

fn child(task: &str) -> ExitCode {
    match task {
        "suite" => {
            probe_late();
            let world = Communicator::world().unwrap();
            let ran = cases_under_mpi(world.size()).map(|(_, case)| case(&world)).count();
            if world.rank() == 0 {
                println!("{ran} cases on {} ranks", world.size());
            }
        }
        "portable" => {
            probe_late();
            let suite = |comm: &Communicator| {
                SUITE.iter().chain(&SLOW_SUITE[..2]).for_each(|(_, case)| case(comm))
            };
            Communicator::threads(3, suite).unwrap();
        }
        "spectral elements" => examples::spectral_elements::main().unwrap(),
        "taylor green" => examples::taylor_green::main().unwrap(),
        "channel" => examples::channel::main().unwrap(),
        "engines" => {
            for ranks in [1, 3] {
                Communicator::threads(ranks, solvers::other_engines_give_the_same).unwrap();
            }
            solvers::patient_tuning_tries_the_allowed_engines();
        }
        "no MKL" => drop(Communicator::threads(2, solvers::a_missing_engine_is_named).unwrap()),
        "stages" => stages::child(),
        "drafts" => drafts::child(),
        "even datatypes" => {
            let world = Communicator::world().unwrap();
            redistribute::slabs_pencils_and_bricks(&world);
            redistribute::only_large_even_groups_leave_their_own_blocks_to_mpi(&world);
        }
        "many MPI plans" => memory::many_mpi_plans(),
        "foreign" => foreign::child(),
        "many plans" => memory::many_plans(),
        "variables" => fuzz::variables(),
        "unguarded" => differential::unguarded(),
        "fork" => process::forked_rank(),
        "progress" | "progress with messages" => {
            overlap::a_started_run_goes_on_in_the_programs_mpi_calls(task.ends_with("messages"))
        }
        "pool and fork" => process::pool_and_fork(),
        "watchdog" => watchdog::mpi_child(),
        "watchdog on threads" => watchdog::threads_child(),
        _ if task.starts_with("differential ") => differential::child(task[13..].parse().unwrap()),
        _ if task.starts_with("endurance ") => endurance::child(&task[10..]),
        _ if task.starts_with("cuda ") => on_gpu::child(task),
        _ if task.starts_with("mismatches ") => mismatches::child(&task[11..]),
        _ if task.starts_with("exits ") => exits::child(&task[6..]),
        failure => return failures::child(failure),
    }
    ExitCode::SUCCESS
}
