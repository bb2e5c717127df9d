"""Which tests run under Wine. A kernel takes seconds to start there, so CI runs a sample."""

# The zoo's exhibits that have this in their name.
EXHIBITS = " with a "
IN_CI = [
    "zoo/test_zoo_reads.py::test_reads_and_exec_leave_the_session_like_its_twin[databases-ipykernel7]",
    "windows/on_windows.py",
    "zoo/test_zoo_trials.py::test_try_answers_as_a_cell_and_changes_nothing[files-ipykernel7-copies]",
    "test_undo.py::test_undo_restores_bindings_and_contents_in_the_same_objects[ipykernel7]",
    "test_running.py::test_exec_works_in_the_users_namespace[spyder-kernels]",
    "test_output.py::test_displays_are_in_order_and_images_are_files[ipykernel7]",
    "test_reading.py::test_context_shows_the_whole_session_briefly[ipykernel7]",
    "test_reading.py::test_reading_while_the_users_cell_runs_does_not_disturb_it[ipykernel7]",
    "test_reading.py::test_the_last_error_comes_with_its_frames_variables[ipykernel7]",
    "test_harmlessness.py::test_interrupt_refuses_the_users_cell_without_force[ipykernel7-True]",
    "test_harmlessness.py::test_the_agents_error_does_not_abort_the_users_queue[ipykernel7]",
    "test_long_work.py::test_detached_work_is_collected_whole_and_more_than_once[ipykernel7]",
    "test_states.py::test_idle_busy_and_debugging[ipykernel7]",
    "test_states.py::test_a_dead_kernel_is_named_and_its_file_is_kept[ipykernel7]",
    "test_states.py::test_a_wrong_key_is_named[ipykernel7]",
    "test_exporting.py::test_a_damaged_transfer_leaves_no_file",
    "test_named.py::test_a_kernel_that_holds_the_gil_is_not_replaced",
]
