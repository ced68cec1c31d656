-- The new tables and columns. schema.sql explains them.

-- SQLite cannot change a table's UNIQUE, so `tasks` is made again.
CREATE TABLE new_tasks (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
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
    generation INTEGER NOT NULL DEFAULT 0,
    superseded INTEGER NOT NULL DEFAULT 0,
    UNIQUE (device, engine, tvm_version, target, operator, generation)
);
INSERT INTO new_tasks SELECT *, NULL, 0, 0 FROM tasks;
DROP TABLE tasks;
ALTER TABLE new_tasks RENAME TO tasks;

ALTER TABLE tasks ADD COLUMN conversions TEXT NOT NULL DEFAULT '[]';
ALTER TABLE tasks ADD COLUMN fallback_record TEXT;
ALTER TABLE devices ADD COLUMN removed INTEGER NOT NULL DEFAULT 0;
ALTER TABLE imported ADD COLUMN refused TEXT;
ALTER TABLE imported ADD COLUMN built INTEGER NOT NULL DEFAULT 0;
ALTER TABLE jobs ADD COLUMN name TEXT;
ALTER TABLE jobs ADD COLUMN priority INTEGER NOT NULL DEFAULT 0;
ALTER TABLE jobs ADD COLUMN again INTEGER NOT NULL DEFAULT 0;
ALTER TABLE models ADD COLUMN more_inputs TEXT NOT NULL DEFAULT '[]';
ALTER TABLE models ADD COLUMN more_checks TEXT NOT NULL DEFAULT '[]';
ALTER TABLE models ADD COLUMN build_settings TEXT NOT NULL DEFAULT '[]';
ALTER TABLE models ADD COLUMN notes TEXT NOT NULL DEFAULT '[]';
ALTER TABLE models ADD COLUMN rewritten TEXT NOT NULL DEFAULT '[]';
ALTER TABLE models ADD COLUMN rewritten_digest TEXT;
ALTER TABLE models ADD COLUMN rewritten_bytes INTEGER;
ALTER TABLE models ADD COLUMN retreats INTEGER NOT NULL DEFAULT 0;
ALTER TABLE workloads ADD COLUMN queue TEXT;

CREATE TABLE log_revisions (device TEXT PRIMARY KEY, revision INTEGER NOT NULL);
CREATE TABLE printed_keys (device TEXT NOT NULL, name TEXT NOT NULL, PRIMARY KEY (device, name));
CREATE TABLE unbuilt (
    device TEXT NOT NULL,
    template TEXT NOT NULL,
    key TEXT NOT NULL,
    target TEXT NOT NULL,
    held INTEGER NOT NULL,
    PRIMARY KEY (device, template, key, target)
);
CREATE TABLE withdrawn (
    device TEXT NOT NULL,
    engine TEXT NOT NULL,
    tvm_version TEXT NOT NULL,
    target TEXT NOT NULL,
    operator TEXT NOT NULL,
    candidate TEXT NOT NULL,
    reason TEXT NOT NULL,
    PRIMARY KEY (device, engine, tvm_version, target, operator, candidate)
);
CREATE TABLE results (
    workload_id INTEGER PRIMARY KEY REFERENCES workloads ON DELETE CASCADE,
    trials INTEGER NOT NULL,
    last_trial INTEGER NOT NULL,
    rejected TEXT NOT NULL,
    failures TEXT NOT NULL,
    best_seconds REAL,
    fallback_seconds REAL
);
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
    withdrawn TEXT,
    PRIMARY KEY (workload_id, template)
);

DROP INDEX open_workloads;
CREATE INDEX open_workloads ON workloads (task_id, job_id) WHERE open;
CREATE INDEX workloads_by_queue ON workloads (queue, job_id, target) WHERE open;
CREATE INDEX workloads_of_task ON workloads (task_id, job_id, status);
CREATE INDEX workload_records_of_task ON workload_records (task_id);
CREATE INDEX refused_imports ON imported (device) WHERE refused NOTNULL;
CREATE INDEX rewritten_models ON models (rewritten_digest) WHERE rewritten_digest IS NOT NULL;

-- conv1d, conv3d and conv2d_transpose had a task for each template. Where the key is one that Relay
-- gives, the task becomes its operator's. Finished jobs keep their wording.

-- `axes` are those of the window. `groups` and `out_dtype` say where the key has these.
CREATE TEMP TABLE forms (template, op, layout, axes, groups, out_dtype, key_length);
INSERT INTO forms VALUES
    ('conv1d_ncw.cuda', 'conv1d', 'NCW', 1, NULL, '$.key[6]', 7),
    ('conv1d_nwc.cuda', 'conv1d', 'NWC', 1, NULL, '$.key[6]', 7),
    ('group_conv1d_ncw.cuda', 'conv1d', 'NCW', 1, '$.key[6]', '$.key[7]', 8),
    ('group_conv1d_nwc.cuda', 'conv1d', 'NWC', 1, '$.key[6]', '$.key[7]', 8),
    ('conv3d_ncdhw.x86', 'conv3d', 'NCDHW', 3, '$.key[6]', '$.key[7]', 8),
    ('conv3d_ndhwc.x86', 'conv3d', 'NDHWC', 3, '$.key[6]', '$.key[7]', 8),
    ('conv3d_ncdhw.cuda', 'conv3d', 'NCDHW', 3, '$.key[6]', '$.key[7]', 8),
    ('conv3d_ndhwc.cuda', 'conv3d', 'NDHWC', 3, '$.key[6]', '$.key[7]', 8),
    ('conv3d_ncdhw_winograd.cuda', 'conv3d', 'NCDHW', 3, '$.key[6]', '$.key[7]', 8),
    ('conv2d_transpose_nchw.cuda', 'conv2d_transpose', NULL, 2, '$.key[7]', '$.key[5]', 8),
    ('conv2d_transpose_nchw.arm_cpu', 'conv2d_transpose', NULL, 2, NULL, '$.key[5]', 7);

CREATE TEMP TABLE calls AS SELECT call, template, op, layout, axes,
    json_extract(call, '$.key[1][1]') AS input,
    json_extract(call, '$.key[1][2]') AS dtype,
    json_extract(call, '$.key[2][1]') AS weight,
    json_extract(call, '$.key[2][2]') AS weight_dtype,
    json_extract(call, '$.key[3]') AS stride,
    json_extract(call, '$.key[4]') AS padding,
    IIF(op = 'conv2d_transpose', '[1,1]', json_extract(call, '$.key[5]')) AS dilation,
    IIF(op = 'conv2d_transpose', json_extract(call, '$.key[6]'), NULL) AS output_padding,
    IIF(groups IS NULL, 1, json_extract(call, groups)) AS groups,
    json_extract(call, out_dtype) AS out_dtype
FROM (
    -- Those that TVM has run or printed. A key that someone typed may have impossible shapes.
    SELECT operator AS call FROM tasks WHERE best_seconds NOTNULL
    UNION SELECT operator FROM imported
    UNION SELECT operator FROM workloads WHERE line NOTNULL
) JOIN forms ON template = json_extract(call, '$.key[0]')
WHERE json_array_length(call, '$.key') = key_length
    AND json_array_length(call, '$.key[1][1]') = axes + 2
    AND json_array_length(call, '$.key[3]') = axes
    AND json_array_length(call, '$.key[4]') = 2 * axes
    AND json_array_length(call, IIF(op = 'conv2d_transpose', '$.key[6]', '$.key[5]')) = axes;

CREATE TEMP TABLE dtypes (name);
INSERT INTO dtypes
VALUES ('float16'), ('float32'), ('float64'), ('int8'), ('uint8'), ('int16'), ('int32');

-- An operator's JSON has its fields in this order. json_patch drops those that are null.
CREATE TEMP TABLE shapes AS SELECT call, template, json_patch('{}', json_object(
    'dilation', json(dilation), 'dtype', dtype, 'groups', groups, 'input', json(input),
    'layout', layout, 'op', op, 'out_dtype', out_dtype, 'output_padding', json(output_padding),
    'padding', json(padding), 'stride', json(stride), 'weight', json(weight),
    'weight_dtype', weight_dtype
)) AS by_shape FROM calls
WHERE dtype IN dtypes AND weight_dtype IN dtypes AND out_dtype IN dtypes
    AND (dtype LIKE 'f%') + (weight_dtype LIKE 'f%') + (out_dtype LIKE 'f%') IN (0, 3)
    AND (groups > 1 OR template NOT LIKE 'group%')
    AND NOT EXISTS (
        SELECT 1 FROM json_each(output_padding) extra JOIN json_each(stride) step USING (key)
        WHERE extra.value >= step.value
    );

-- Relay must have that template on the target too.
CREATE TEMP TABLE fitting AS SELECT shapes.*, target
FROM (SELECT operator, target FROM tasks UNION SELECT operator, target FROM workloads)
JOIN shapes ON call = operator
WHERE target IS NULL OR CASE
    WHEN template LIKE '%.x86' THEN target LIKE 'llvm%'
    WHEN template LIKE '%.cuda' THEN target NOT LIKE 'llvm%'
        AND target NOT LIKE '%adreno%' AND target NOT LIKE '%intel_graphics%'
    ELSE target LIKE 'llvm%arm%' OR target LIKE 'llvm%aarch64%'
END;

CREATE TEMP TABLE moved AS SELECT id, by_shape, template, FIRST_VALUE(id) OVER (
    PARTITION BY device, tvm_version, target, by_shape ORDER BY template LIKE '%winograd%'
) AS kept
FROM tasks JOIN fitting USING (target) WHERE call = operator AND engine = 'autotvm';

-- Only a GPU's conv3d has two templates. Their tasks become one, with all trials and records. The
-- next job plans it again, to find a template that it lacks.
CREATE TEMP TABLE siblings AS SELECT * FROM moved WHERE template LIKE 'conv3d_ncdhw%.cuda';
DELETE FROM reservations WHERE task_id IN (SELECT id FROM siblings);
DELETE FROM rounds WHERE task_id IN (SELECT id FROM siblings);
UPDATE templates SET task_id = kept, position = name LIKE '%winograd%'
FROM siblings WHERE task_id = siblings.id;
UPDATE trials SET task_id = kept FROM siblings WHERE task_id = siblings.id AND task_id != kept;
UPDATE records SET task_id = kept FROM siblings WHERE task_id = siblings.id;
UPDATE workloads SET task_id = kept FROM siblings WHERE task_id = siblings.id;
DELETE FROM tasks WHERE id IN (SELECT id FROM siblings WHERE id != kept);
UPDATE tasks SET planned = 0, exhausted = 0, confirmed_trial = NULL, (trials, dropped) = (
    SELECT TOTAL(outcome != 'invalid'), TOTAL(outcome = 'invalid')
    FROM trials WHERE task_id = tasks.id
) WHERE id IN (SELECT kept FROM siblings);

UPDATE tasks SET operator = by_shape FROM moved WHERE tasks.id = moved.id;
UPDATE imported SET operator = by_shape FROM shapes WHERE call = operator;
UPDATE workloads SET operator = by_shape FROM fitting
WHERE open AND task_id IS NULL AND call = operator AND fitting.target IS workloads.target;

-- CUDA's verification rejected sound configs: every winograd and tensor-core batch_matmul, and any
-- on a busy device. Those compete again at their task's next job.
UPDATE trials SET outcome = 'ok', error = NULL
WHERE outcome = 'rejected' AND seconds IS NOT NULL
    AND task_id IN (SELECT id FROM tasks WHERE target LIKE 'cuda%')
    AND error NOT LIKE '%outputs are wrong%' AND error NOT LIKE 'it writes %'
    AND error NOT LIKE 'the sanitizer found%';
UPDATE tasks SET confirmed_trial = NULL, note = NULL WHERE target LIKE 'cuda%';
UPDATE tasks SET (best_seconds, best_trial) = (
    SELECT MIN(seconds), COALESCE(id, 0) FROM trials WHERE task_id = tasks.id AND outcome = 'ok'
) WHERE target LIKE 'cuda%' OR id IN (SELECT kept FROM siblings);

-- A workload gets its task's queue. One that has ended gets its own copy of figures and records.
UPDATE workloads SET queue = 'tunehub-' || engine || '-' || tvm_version || '-' || device
FROM tasks WHERE tasks.id = task_id;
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
INSERT INTO workload_records
SELECT w.id, r.*, NULL FROM workloads w JOIN records r USING (task_id)
WHERE status IN ('tuned', 'fallback');
