"""The store's format. Its version is the number of migrations applied. Only ever append one."""

import json
import sqlite3

from tunehub_core.build_output import current_operator, default_key
from tunehub_core.identity import canonical_json
from tunehub_core.log_reading.tiles import why_misfit
from tunehub_core.operators import TemplateCall
from tunehub_core.targets import parse_target

APPLICATION_ID = 0x54756E48  # "TunH"

_FIRST = """
CREATE TABLE devices (name TEXT PRIMARY KEY, description TEXT NOT NULL);

-- Which engine, in which TVM version, has been seen on which device.
CREATE TABLE toolchains (
    device TEXT NOT NULL REFERENCES devices,
    engine TEXT NOT NULL,
    tvm_version TEXT NOT NULL,
    registered_at REAL NOT NULL,
    PRIMARY KEY (device, engine, tvm_version)
);

CREATE TABLE tasks (
    id INTEGER PRIMARY KEY,
    engine TEXT NOT NULL,
    tvm_version TEXT NOT NULL,
    device TEXT NOT NULL REFERENCES devices,
    target TEXT NOT NULL,
    operator TEXT NOT NULL,
    planned INTEGER NOT NULL DEFAULT 0,
    plan_seconds REAL,                       -- what Relay takes for it on this device's host
    -- Kept in step with the trials, so that scheduling never reads those.
    trials INTEGER NOT NULL DEFAULT 0,
    dropped INTEGER NOT NULL DEFAULT 0,
    best_seconds REAL,
    best_trial INTEGER NOT NULL DEFAULT 0,
    gained_at INTEGER NOT NULL DEFAULT 0,    -- the count of trials at the last real gain
    gained_seconds REAL,                     -- and the best time then
    exhausted INTEGER NOT NULL DEFAULT 0,
    confirmed_trial INTEGER,                 -- the last trial that the records take into account
    fallback_seconds REAL,
    failures INTEGER NOT NULL DEFAULT 0,     -- rounds in a row that failed or were lost
    note TEXT,
    UNIQUE (device, engine, tvm_version, target, operator)
);

-- The code of the functions that workers have found in models.
CREATE TABLE kernels (digest TEXT PRIMARY KEY, source TEXT NOT NULL);

CREATE TABLE templates (
    task_id INTEGER NOT NULL REFERENCES tasks,
    name TEXT NOT NULL,
    position INTEGER NOT NULL,
    key TEXT NOT NULL,
    flop REAL NOT NULL,
    description TEXT NOT NULL,
    PRIMARY KEY (task_id, name)
);

CREATE TABLE trials (
    id INTEGER PRIMARY KEY,
    task_id INTEGER NOT NULL REFERENCES tasks,
    candidate_id TEXT NOT NULL,
    candidate TEXT NOT NULL,
    outcome TEXT NOT NULL,
    seconds REAL,
    error TEXT,
    worker TEXT,
    measured_at REAL NOT NULL,
    UNIQUE (task_id, candidate_id)
);
CREATE INDEX trials_in_order ON trials (task_id, id);
CREATE INDEX trials_that_failed ON trials (task_id, outcome) WHERE outcome != 'ok';

CREATE TABLE records (
    task_id INTEGER NOT NULL REFERENCES tasks,
    template TEXT NOT NULL,
    candidate TEXT NOT NULL,
    seconds REAL NOT NULL,
    checks TEXT NOT NULL,
    is_fallback INTEGER NOT NULL,
    published_at REAL NOT NULL,
    entry TEXT,                              -- its lines in a MetaSchedule database
    PRIMARY KEY (task_id, template)
);
CREATE INDEX records_by_template ON records (template, published_at);

-- Records from logs that users pushed. Nothing is known of them but what they claim.
CREATE TABLE imported (
    device TEXT NOT NULL,
    template TEXT NOT NULL,
    key TEXT NOT NULL,
    digest TEXT NOT NULL,
    target TEXT NOT NULL,
    operator TEXT,
    candidate TEXT NOT NULL,
    seconds REAL NOT NULL,
    tvm_version TEXT NOT NULL,
    measured_at REAL NOT NULL,
    PRIMARY KEY (device, template, key, digest)
);

CREATE TABLE jobs (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    state TEXT NOT NULL,
    engine TEXT NOT NULL,
    device TEXT,
    trials INTEGER,
    time_limit REAL,
    remarks TEXT NOT NULL,
    idempotency_key TEXT UNIQUE,
    request_digest TEXT NOT NULL,
    transient INTEGER NOT NULL,              -- it ends with the server that took it
    created_at REAL NOT NULL,
    started_at REAL,
    finished_at REAL,
    served_at REAL NOT NULL DEFAULT 0
);
CREATE INDEX open_jobs ON jobs (served_at) WHERE finished_at IS NULL;

-- For jobs that were made from a model. The file is in the folder `models`, beside the store.
CREATE TABLE models (
    job_id TEXT PRIMARY KEY REFERENCES jobs (id),
    name TEXT NOT NULL,
    digest TEXT NOT NULL,
    bytes INTEGER NOT NULL,
    nodes INTEGER NOT NULL,
    inputs TEXT NOT NULL,
    asked_target TEXT,
    target TEXT,                             -- this and the queue are set when it gets its device
    queue TEXT,
    stage TEXT NOT NULL DEFAULT 'extracting',
    failures INTEGER NOT NULL DEFAULT 0,     -- rounds of this stage that failed or were lost
    extraction_seconds REAL NOT NULL DEFAULT 0,
    checked TEXT,
    reason TEXT
);
CREATE INDEX open_models ON models (digest) WHERE stage != 'done';

CREATE TABLE workloads (
    id INTEGER PRIMARY KEY,
    job_id TEXT NOT NULL REFERENCES jobs (id),
    label TEXT NOT NULL,
    operator TEXT,
    target TEXT,
    printed_target TEXT,
    names TEXT NOT NULL,                     -- [key, printed key] for each key in the build output
    line INTEGER,
    task_id INTEGER REFERENCES tasks,
    status TEXT NOT NULL,
    reason TEXT,
    trials_before INTEGER NOT NULL DEFAULT 0,
    new_trials INTEGER,
    spent_seconds REAL NOT NULL DEFAULT 0,
    share REAL,                              -- of the time that a model's workloads take
    budget_share REAL NOT NULL DEFAULT 1,    -- the same, where 1 is the average workload's
    open INTEGER GENERATED ALWAYS AS (status IN ('queued', 'tuning'))
);
CREATE INDEX workloads_of_job ON workloads (job_id);
CREATE INDEX open_workloads ON workloads (task_id) WHERE open;

-- Only those that have not ended.
CREATE TABLE rounds (
    id TEXT PRIMARY KEY,
    kind TEXT NOT NULL,
    queue TEXT NOT NULL,
    job_id TEXT NOT NULL REFERENCES jobs (id),
    task_id INTEGER REFERENCES tasks,        -- null for a round on the job's whole model
    created_at REAL NOT NULL,
    worker TEXT,
    claimed_at REAL,
    cursor INTEGER NOT NULL DEFAULT 0
);

-- Who is measuring what. One with no round was in the hands of a worker that was lost.
CREATE TABLE reservations (
    task_id INTEGER NOT NULL REFERENCES tasks,
    candidate_id TEXT NOT NULL,
    candidate TEXT NOT NULL,
    round_id TEXT REFERENCES rounds ON DELETE CASCADE,
    strikes INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (task_id, candidate_id)
);
CREATE INDEX reservations_of_round ON reservations (round_id);
"""

# In format 1, MetaSchedule's records for shapes had raced a baseline that was slower than untuned.
# They stay, and the next job for one races it again.
_CONFIRM_SHAPES_AGAIN = """
UPDATE tasks SET confirmed_trial = NULL
WHERE engine = 'metaschedule' AND json_extract(operator, '$.op') != 'kernel'
"""

# Up to format 2, conv2d_transpose, conv1d and conv3d had a task for each template. The tasks of one
# operator become one, which keeps their trials and records. Finished jobs keep their wording.
_TEMPLATES_TO_OPERATORS = """
CREATE TEMP TABLE moved AS
SELECT id, by_shape, template, FIRST_VALUE(id) OVER (
    PARTITION BY device, tvm_version, target, by_shape ORDER BY template LIKE '%winograd%'
) AS kept
FROM (
    SELECT *, by_shape(operator, target) AS by_shape, json_extract(operator, '$.key[0]') AS template
    FROM tasks WHERE engine = 'autotvm'
) WHERE by_shape IS NOT NULL;

-- Only a GPU's conv3d has two templates. The next job plans it again, to find the other one.
CREATE TEMP TABLE siblings AS SELECT * FROM moved WHERE template LIKE 'conv3d_ncdhw%.cuda';
DELETE FROM reservations WHERE task_id IN (SELECT id FROM siblings);
DELETE FROM rounds WHERE task_id IN (SELECT id FROM siblings);
UPDATE templates SET task_id = kept, position = name LIKE '%winograd%'
FROM siblings WHERE task_id = siblings.id;
UPDATE trials SET task_id = kept FROM siblings WHERE task_id = siblings.id AND task_id != kept;
UPDATE records SET task_id = kept FROM siblings WHERE task_id = siblings.id;
UPDATE workloads SET task_id = kept FROM siblings WHERE task_id = siblings.id;
DELETE FROM tasks WHERE id IN (SELECT id FROM siblings WHERE id != kept);
UPDATE tasks SET planned = 0, exhausted = 0, confirmed_trial = NULL,
    (trials, dropped) = (
        SELECT TOTAL(outcome != 'invalid'), TOTAL(outcome = 'invalid')
        FROM trials WHERE task_id = tasks.id
    ),
    (best_seconds, best_trial) = (
        SELECT MIN(seconds), COALESCE(id, 0) FROM trials WHERE task_id = tasks.id AND outcome = 'ok'
    )
WHERE id IN (SELECT kept FROM siblings);

UPDATE tasks SET operator = by_shape FROM moved WHERE tasks.id = moved.id;
UPDATE workloads SET operator = COALESCE(by_shape(operator, target), operator)
WHERE open AND task_id IS NULL;
UPDATE imported SET operator = COALESCE(by_shape(operator, NULL), operator)
WHERE json_extract(operator, '$.op') = 'template';
DROP TABLE siblings;
DROP TABLE moved
"""

# What a confirm round says of the records lasts as long as they do, apart from the task's note.
# Up to format 3, CUDA's verification rejected sound configs: every winograd and tensor-core
# batch_matmul, and any on a busy device. Those compete again at their task's next job.
_CONFIRM_GPU_TASKS_AGAIN = """
ALTER TABLE tasks ADD COLUMN records_note TEXT;
UPDATE trials SET outcome = 'ok', error = NULL
WHERE outcome = 'rejected' AND seconds IS NOT NULL
    AND task_id IN (SELECT id FROM tasks WHERE target LIKE 'cuda%')
    AND error NOT LIKE '%outputs are wrong%' AND error NOT LIKE 'it writes %'
    AND error NOT LIKE 'the sanitizer found%';
UPDATE tasks SET confirmed_trial = NULL, note = NULL, (best_seconds, best_trial) = (
    SELECT MIN(seconds), COALESCE(id, 0) FROM trials WHERE task_id = tasks.id AND outcome = 'ok'
) WHERE target LIKE 'cuda%'
"""

# A workload has its task's queue, so that scheduling finds the jobs that a worker can serve
# without reading the others.
_NAMES_AND_QUEUES = """
ALTER TABLE jobs ADD COLUMN name TEXT;
ALTER TABLE jobs ADD COLUMN priority INTEGER NOT NULL DEFAULT 0;
ALTER TABLE workloads ADD COLUMN queue TEXT;
UPDATE workloads SET queue = 'tunehub-' || engine || '-' || tvm_version || '-' || device
FROM tasks WHERE tasks.id = task_id;
CREATE INDEX workloads_by_queue ON workloads (queue, job_id, target) WHERE open;
DROP INDEX open_workloads;
CREATE INDEX open_workloads ON workloads (task_id, job_id) WHERE open
"""


def _revise_log(table: str, event: str, device: str, when: str = "") -> str:
    return f"""
    CREATE TRIGGER revise_log_{table}_{event.split()[0].lower()} AFTER {event} ON {table} {when}
    BEGIN
        INSERT INTO log_revisions VALUES ({device}, 1)
        ON CONFLICT (device) DO UPDATE SET revision = revision + 1;
    END;"""


# Counts the changes to all that a device's shared log is made from.
_LOG_REVISIONS = (
    "CREATE TABLE log_revisions (device TEXT PRIMARY KEY, revision INTEGER NOT NULL);"
    + "".join(
        _revise_log("devices", event, f"{row}.name")
        + _revise_log("imported", event, f"{row}.device")
        + _revise_log("records", event, f"(SELECT device FROM tasks WHERE id = {row}.task_id)")
        for event, row in [("INSERT", "new"), ("UPDATE", "new"), ("DELETE", "old")]
    )
)

# A job keeps its own copy of what it gave, and an operator can be measured anew in a further task.
# SQLite cannot change a table's UNIQUE, so `tasks` is made again.
_FREEZE_RESULTS = """
CREATE TABLE new_tasks (
    id INTEGER PRIMARY KEY AUTOINCREMENT,    -- so that a late trial never reaches another task
    engine TEXT NOT NULL,
    tvm_version TEXT NOT NULL,
    device TEXT NOT NULL REFERENCES devices,
    target TEXT NOT NULL,
    operator TEXT NOT NULL,
    planned INTEGER NOT NULL DEFAULT 0,
    plan_seconds REAL,
    trials INTEGER NOT NULL DEFAULT 0,
    dropped INTEGER NOT NULL DEFAULT 0,
    best_seconds REAL,
    best_trial INTEGER NOT NULL DEFAULT 0,
    gained_at INTEGER NOT NULL DEFAULT 0,
    gained_seconds REAL,
    exhausted INTEGER NOT NULL DEFAULT 0,
    confirmed_trial INTEGER,
    fallback_seconds REAL,
    failures INTEGER NOT NULL DEFAULT 0,
    note TEXT,
    records_note TEXT,
    generation INTEGER NOT NULL DEFAULT 0,   -- how often the operator has been measured anew
    superseded INTEGER NOT NULL DEFAULT 0,   -- a later generation has published records
    UNIQUE (device, engine, tvm_version, target, operator, generation)
);
INSERT INTO new_tasks SELECT *, 0, 0 FROM tasks;
DROP TABLE tasks;
PRAGMA legacy_alter_table = ON;              -- or the triggers that name `tasks` stop the renaming
ALTER TABLE new_tasks RENAME TO tasks;
PRAGMA legacy_alter_table = OFF;

-- The figures of a workload's task at the moment that the workload ended.
CREATE TABLE results (
    workload_id INTEGER PRIMARY KEY REFERENCES workloads ON DELETE CASCADE,
    trials INTEGER NOT NULL,
    last_trial INTEGER NOT NULL,
    rejected TEXT NOT NULL,
    failures TEXT NOT NULL,
    best_seconds REAL,
    fallback_seconds REAL
);
INSERT INTO results
SELECT w.id, t.trials,
    (SELECT COALESCE(MAX(id), 0) FROM trials WHERE task_id = t.id),
    (SELECT json_group_array(id) FROM trials
        WHERE task_id = t.id AND outcome != 'ok' AND outcome = 'rejected'),
    (SELECT json_group_object(outcome, n) FROM (
        SELECT outcome, COUNT(*) AS n FROM trials
        WHERE task_id = t.id AND outcome != 'ok' GROUP BY outcome
    )),
    t.best_seconds, t.fallback_seconds
FROM workloads w JOIN tasks t ON t.id = w.task_id WHERE NOT open;

-- What a job's log holds. Between its first and last column it is like `records`.
CREATE TABLE workload_records (
    workload_id INTEGER NOT NULL REFERENCES workloads ON DELETE CASCADE,
    task_id INTEGER NOT NULL REFERENCES tasks,
    template TEXT NOT NULL,
    candidate TEXT NOT NULL,
    seconds REAL NOT NULL,
    checks TEXT NOT NULL,
    is_fallback INTEGER NOT NULL,
    published_at REAL NOT NULL,
    entry TEXT,
    withdrawn TEXT,                          -- why, if it was
    PRIMARY KEY (workload_id, template)
);
CREATE INDEX workload_records_of_task ON workload_records (task_id);
INSERT INTO workload_records
SELECT w.id, r.*, NULL FROM workloads w JOIN records r USING (task_id)
WHERE status IN ('tuned', 'fallback')
"""

_REWRITTEN_MODELS = """
ALTER TABLE models ADD COLUMN more_inputs TEXT NOT NULL DEFAULT '[]';
ALTER TABLE models ADD COLUMN more_checks TEXT NOT NULL DEFAULT '[]';
ALTER TABLE models ADD COLUMN build_settings TEXT NOT NULL DEFAULT '[]';
ALTER TABLE models ADD COLUMN notes TEXT NOT NULL DEFAULT '[]';
ALTER TABLE models ADD COLUMN rewritten TEXT NOT NULL DEFAULT '[]';
ALTER TABLE models ADD COLUMN rewritten_digest TEXT;
ALTER TABLE models ADD COLUMN rewritten_bytes INTEGER;
CREATE INDEX rewritten_models ON models (rewritten_digest) WHERE rewritten_digest IS NOT NULL
"""

# A shared log also spells its keys as builds have printed them.
_LOG_REVISIONS_FOR_KEYS = "".join(
    _revise_log(
        "workloads",
        event,
        f"(SELECT device FROM tasks WHERE id = {row}.task_id)",
        f"WHEN {row}.task_id NOTNULL AND EXISTS "
        "(SELECT 1 FROM json_each(old.names) WHERE json_type(value, '$[1]') = 'array')",
    )
    for event, row in [("UPDATE OF task_id, names", "new"), ("DELETE", "old")]
)

# Convolutions' records had been charged a constant for their conversions, which was far too little
# for small kernels. They stay, and the next job for one races it again with measured conversions.
_LAYOUTS = """
CREATE TABLE layout_choices (
    job_id TEXT PRIMARY KEY REFERENCES jobs (id) ON DELETE CASCADE,
    graph TEXT NOT NULL,
    digest TEXT NOT NULL,                    -- of the graph, its operators and the budget
    passes INTEGER NOT NULL DEFAULT 0,
    is_final INTEGER NOT NULL DEFAULT 0,
    failures INTEGER NOT NULL DEFAULT 0,
    conversions TEXT NOT NULL DEFAULT '[]'
);
CREATE INDEX layout_choices_alike ON layout_choices (digest);

CREATE TABLE layers (
    workload_id INTEGER PRIMARY KEY REFERENCES workloads ON DELETE CASCADE,
    position INTEGER NOT NULL,
    wish TEXT,
    goal INTEGER
);

ALTER TABLE tasks ADD COLUMN conversions TEXT NOT NULL DEFAULT '[]';
ALTER TABLE tasks ADD COLUMN fallback_record TEXT;
ALTER TABLE models ADD COLUMN retreats INTEGER NOT NULL DEFAULT 0;

UPDATE tasks SET confirmed_trial = NULL WHERE id IN (
    SELECT task_id FROM records JOIN templates USING (task_id)
    WHERE name = template AND name LIKE '%NCHWc%' AND (
        json_extract(candidate, '$.config[0][2][#-1]'),
        json_extract(candidate, '$.config[1][2][#-1]')
    ) != (
        json_extract(description, '$.fallback[0][2][#-1]'),
        json_extract(description, '$.fallback[1][2][#-1]')
    )
)
"""

_AGAIN = "ALTER TABLE jobs ADD COLUMN again INTEGER NOT NULL DEFAULT 0"

_UPKEEP = """
-- Its row stays while jobs have results from it.
ALTER TABLE devices ADD COLUMN removed INTEGER NOT NULL DEFAULT 0;
ALTER TABLE imported ADD COLUMN refused TEXT;  -- why it is not served
-- No narrower than `open_workloads`, so that scheduling keeps to that one.
CREATE INDEX workloads_of_task ON workloads (task_id, job_id, status);

-- The spellings of keys that removed jobs had, each as in `workloads.names`.
CREATE TABLE printed_keys (device TEXT NOT NULL, name TEXT NOT NULL, PRIMARY KEY (device, name));

-- The configs that users have withdrawn, from every generation of a task.
CREATE TABLE withdrawn (
    device TEXT NOT NULL,
    engine TEXT NOT NULL,
    tvm_version TEXT NOT NULL,
    target TEXT NOT NULL,
    operator TEXT NOT NULL,
    candidate TEXT NOT NULL,
    reason TEXT NOT NULL,
    PRIMARY KEY (device, engine, tvm_version, target, operator, candidate)
)
"""

# Earlier releases served imported records that were neither checked against their shape nor built.
_BUILD_IMPORTS = """
UPDATE imported SET refused = misfit(key, candidate)
WHERE refused IS NULL AND misfit(key, candidate) NOTNULL;
ALTER TABLE imported ADD COLUMN built INTEGER NOT NULL DEFAULT 0;
CREATE INDEX refused_imports ON imported (device) WHERE refused NOTNULL;

CREATE TABLE unbuilt (
    device TEXT NOT NULL,
    template TEXT NOT NULL,
    key TEXT NOT NULL,
    target TEXT NOT NULL,
    held INTEGER NOT NULL,
    PRIMARY KEY (device, template, key, target)
);
CREATE INDEX unbuilt_by_device ON unbuilt (held, device);
INSERT INTO unbuilt SELECT DISTINCT device, template, key, target, 0 FROM imported
WHERE operator NOTNULL;
""" + "".join(
    _revise_log("unbuilt", event, f"{row}.device")
    for event, row in [("INSERT", "new"), ("UPDATE", "new"), ("DELETE", "old")]
)

_LESSONS = "CREATE INDEX templates_by_name ON templates (name, task_id)"

# Up to format 14, an imported record was served once a worker had failed to reach a verdict on it,
# and int8 was checked on seven bits. All of those wait for a worker again.
_CHECK_IMPORTS = """
ALTER TABLE jobs ADD COLUMN threads INTEGER;
ALTER TABLE imported ADD COLUMN no_verdict TEXT;  -- why a worker can neither pass nor refuse it
ALTER TABLE imported ADD COLUMN misfit TEXT;      -- why it is outside its template's space, or ''
CREATE INDEX imports_to_fit ON imported (device) WHERE misfit IS NULL;
UPDATE imported SET built = 0 WHERE key LIKE '%int8"%' OR key LIKE '%int16"%';
INSERT OR IGNORE INTO unbuilt
SELECT DISTINCT device, template, key, target, 1 FROM imported WHERE NOT built AND refused IS NULL;
CREATE INDEX unbuilt_by_target ON unbuilt (device, target, held)
"""

# It takes the place of `retreats`, which only SQLite 3.35 and later could drop.
_FALLBACK_STEPS = "ALTER TABLE models ADD COLUMN fallback_steps TEXT NOT NULL DEFAULT '{}'"

# Up to format 14, integers were verified on seven bits. On whole bytes winograd overflows, and
# x86's templates saturate without VNNI. Other integer records are verified again by their next job.
_WHOLE_BYTES = """
CREATE TEMP TABLE unsound AS
WITH cpus AS (
    SELECT id, operator, target, substr(rest, 1, instr(rest, ' ') - 1) AS cpu
    FROM (SELECT *, substr(target, instr(target, '-mcpu=') + 6) || ' ' AS rest FROM tasks)
    WHERE engine = 'autotvm' AND (operator LIKE '%int8"%' OR operator LIKE '%int16"%')
), features AS (
    SELECT id,
        target LIKE '%+avx512bw%' OR target LIKE '%+avx512vbmi%' OR target LIKE '%-avx512vnni%'
            OR cpu IN ('skx', 'skylake-avx512', 'skylake_avx512', 'cannonlake', 'x86-64-v4')
        AS wide,
        target NOT LIKE '%-avx512vnni%' AND (
            target LIKE '%+avx512vnni%' OR cpu LIKE 'icelake%' OR cpu LIKE '%rapids%'
            OR cpu IN ('cascadelake', 'cooperlake', 'rocketlake', 'tigerlake', 'novalake')
            OR cpu IN ('znver4', 'znver5')
        ) AS vnni
    FROM cpus
)
SELECT task_id, name AS template FROM templates JOIN features ON id = task_id
WHERE name LIKE '%winograd%' OR NOT vnni AND (
    name IN ('conv2d_NCHWc_int8.x86', 'conv2d_nhwc_pack_int8.x86')
    OR wide AND name IN ('dense_int8.x86', 'batch_matmul_int8.x86')
);
UPDATE workload_records SET withdrawn = 'it gives wrong results on whole bytes'
WHERE withdrawn IS NULL AND (task_id, template) IN unsound;
UPDATE tasks SET planned = 0, fallback_record = NULL WHERE id IN (SELECT task_id FROM unsound);
DELETE FROM records
WHERE task_id IN (SELECT task_id FROM records WHERE (task_id, template) IN unsound);
UPDATE tasks SET confirmed_trial = NULL WHERE operator LIKE '%int8"%' OR operator LIKE '%int16"%';
DROP TABLE unsound
"""

MIGRATIONS = [
    _FIRST,
    _CONFIRM_SHAPES_AGAIN,
    _TEMPLATES_TO_OPERATORS,
    _CONFIRM_GPU_TASKS_AGAIN,
    _NAMES_AND_QUEUES,
    _LOG_REVISIONS,
    _FREEZE_RESULTS,
    _REWRITTEN_MODELS,
    _LOG_REVISIONS_FOR_KEYS,
    _LAYOUTS,
    _AGAIN,
    _UPKEEP,
    _BUILD_IMPORTS,
    _LESSONS,
    _CHECK_IMPORTS,
    _FALLBACK_STEPS,
    _WHOLE_BYTES,
]


def _by_shape(stored: str, target: str | None) -> str | None:
    """A template call as its operator, unless Relay has other templates for that on the target."""
    if (fields := json.loads(stored))["op"] != "template":
        return None
    call = TemplateCall.model_construct(key=fields["key"])
    if (operator := current_operator(call)) is call:
        return None
    usual = default_key(operator, parse_target(target)) if target else call.key
    same_backend = usual and usual[0].partition(".")[2] == call.key[0].partition(".")[2]
    return canonical_json(operator.model_dump()) if same_backend else None


def _misfit(key: str, candidate: str) -> str | None:
    return why_misfit(json.loads(key), json.loads(candidate)["config"])


def add_functions(db: sqlite3.Connection) -> None:
    """Those that the migrations call."""
    db.create_function("by_shape", 2, _by_shape, deterministic=True)
    db.create_function("misfit", 2, _misfit, deterministic=True)
