from capsulekit.store import notes


def steps_of_a_write(workspace):
    """SQLite's own instructions, which are counted and not timed."""
    steps, connection = [], workspace.context.db._connection()
    connection.set_progress_handler(lambda: steps.append(1), 1)
    workspace.note("done", "Coiled the rope")
    connection.set_progress_handler(None, 1)
    return len(steps)


def test_a_write_does_no_more_work_after_many_others(site):
    workspace, db = site.workspace, site.workspace.context.db
    steps_of_a_write(workspace)
    at_first = steps_of_a_write(workspace)
    with db.writing():
        for number in range(2000):
            notes.add(db, notes.NoteRow(0, workspace.agent, "done", "Swept the deck", None, number, number + 1))
    steps_of_a_write(workspace)  # the journal catches up
    assert 0 < steps_of_a_write(workspace) < 2 * at_first
